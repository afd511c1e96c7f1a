use serde_json::{Value, json};

use super::*;

fn pairs<'a>(pairs: &'a [(&str, &str)]) -> impl Iterator<Item = (String, String)> + 'a {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string()))
}

/// A Secret with keys for S3, and these entries.
fn secret(entries: &[(&str, &str)]) -> Result<Credentials, String> {
    let keys = [("AWS_ACCESS_KEY_ID", "id\n"), ("AWS_SECRET_ACCESS_KEY", "secret")];
    let entries: BTreeMap<_, _> = pairs(&keys).chain(pairs(entries)).collect();
    Credentials::read(entries.into_iter(), &[])?.with_some_keys()
}

fn buckets(settings: Value) -> Vec<BucketSpec> {
    serde_json::from_value(settings).unwrap()
}

/// The endpoint, the region or account, and the login's values.
fn route(credentials: &Credentials, url: &str) -> Result<String, String> {
    let access = credentials.access(&url.parse().unwrap())?;
    let login = match access.login {
        Login::Variables(variables) => Vec::from_iter(variables.into_iter().map(|(_, value)| value)).join(" "),
        Login::Anonymous => "anonymous".into(),
        Login::AwsProfile(profile) => format!("aws {profile}"),
        Login::GoogleMetadata(host) => format!("metadata {host}"),
        Login::Gcloud => "gcloud".into(),
        Login::AzureCli => "az".into(),
    };
    let place = if access.cloud == Cloud::Azure { access.account } else { access.region };
    Ok(format!("{} {place} {login}", access.endpoint))
}

#[test]
fn missing_keys_and_values_that_would_misdirect_a_request_are_refused() {
    for bad in [
        ("AWS_SECRET_ACCESS_KEY", ""),
        ("AWS_SESSION_TOKEN", "a\nb"),
        ("AWS_REGION", "x.example/"),
        ("AWS_ENDPOINT_URL", "minio:9000"),
        (AZURE_ACCOUNT, "x.example/"),
    ] {
        assert!(secret(&[bad]).err().unwrap().contains(bad.0), "{bad:?}");
    }
}

#[test]
fn a_secret_opens_only_the_clouds_that_it_has_keys_for_and_cannot_name_an_identity() {
    let names =
        [AZURE_ACCOUNT, "AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE", "GCE_METADATA_HOST"];
    let entries = names.into_iter().chain([shell::GCLOUD_LOGIN]).map(|name| (name, "x"));
    let credentials = secret(&Vec::from_iter(entries)).unwrap();
    assert_eq!(Vec::from_iter(credentials.endpoints().map(String::from)), ["https://s3.us-east-1.amazonaws.com/"]);
    assert!(route(&credentials, "az://c").unwrap_err().contains(AZURE_KEY));
}

#[test]
fn each_bucket_has_its_own_region_endpoint_and_keys() {
    let partner = [("PARTNER_AWS_ACCESS_KEY_ID", "their-id"), ("PARTNER_AWS_SECRET_ACCESS_KEY", "theirs")];
    let credentials = secret(&[partner[0], partner[1], ("AWS_DEFAULT_REGION", "eu-west-1")]).unwrap();
    let credentials = credentials.with_buckets(&buckets(json!([
        {"url": "s3://far", "region": "ap-south-1"},
        {"url": "s3a://partner/", "keysPrefix": "PARTNER_", "endpoint": "http://minio:9000"},
        {"url": "gs://open", "anonymous": true},
        {"url": "s3://forgotten", "keysPrefix": "OTHER_"},
    ])));
    for (url, expected) in [
        ("s3://near/x", "https://s3.eu-west-1.amazonaws.com/ eu-west-1 id secret"),
        ("s3://far/x", "https://s3.ap-south-1.amazonaws.com/ ap-south-1 id secret"),
        ("s3://partner/x", "http://minio:9000/ eu-west-1 their-id theirs"),
        ("gs://open/x", "https://storage.googleapis.com/ eu-west-1 anonymous"),
    ] {
        assert_eq!(route(&credentials, url).unwrap(), expected);
    }
    assert!(route(&credentials, "s3://forgotten").unwrap_err().contains("OTHER_AWS_ACCESS_KEY_ID"));
}

#[test]
fn azure_keys_go_only_to_their_own_account() {
    let connection = "BlobEndpoint=https://lake.blob.core.windows.net/;SharedAccessSignature=sv=1&sig=a%3D";
    let credentials = secret(&[(AZURE_CONNECTION, connection)]).unwrap();
    for url in ["az://c/x", "abfss://c@lake.dfs.core.windows.net/x"] {
        assert_eq!(route(&credentials, url).unwrap(), "https://lake.blob.core.windows.net/ lake sv=1&sig=a%3D");
    }
    assert!(route(&credentials, "wasbs://c@other.blob.core.windows.net/x").unwrap_err().contains("keysPrefix"));
    let redirected = credentials.with_buckets(&buckets(json!([{"url": "az://c", "endpoint": "https://elsewhere"}])));
    assert!(route(&redirected, "az://c/x").unwrap_err().contains("beside the keys"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, word) in [
        (json!([{"url": "s3://a/folder"}]), "no path"),
        (json!([{"url": "s3://a"}, {"url": "s3a://a"}]), "twice"),
        (json!([{"url": "gs://a", "encryption": "SSE-KMS"}]), "only for S3"),
        (json!([{"url": "s3://a", "kmsKey": "k"}]), "SSE-KMS"),
        (json!([{"url": "s3://a", "anonymous": true, "requesterPays": true}]), "anonymous"),
    ] {
        assert!(check_buckets(&buckets(settings)).unwrap_err().contains(word), "{word}");
    }
}

#[test]
fn a_shell_gives_what_the_clouds_own_commands_would_find() {
    let home = tempfile::tempdir().unwrap();
    let config = "[default]\nregion = eu-west-1\ns3 =\n  max_concurrent_requests = 4\n\
                  [profile lab]\nservices = local\n[profile company]\nsso_session = company\nregion = eu-north-1\n\
                  [services local]\nsts =\n  endpoint_url = http://sts\ns3 =\n  endpoint_url = http://lab:9000\n";
    let keys = "[default]\r\naws_access_key_id = home\r\naws_secret_access_key = a/b+c\r\n\
                [lab]\r\naws_access_key_id=lab\r\naws_secret_access_key=d\r\n";
    for (name, text) in [
        (".aws/config", config),
        (".aws/credentials", keys),
        (".config/gcloud/credentials.db", ""),
        (".azure/azureProfile.json", ""),
    ] {
        fs::create_dir_all(home.path().join(name).parent().unwrap()).unwrap();
        fs::write(home.path().join(name), text).unwrap();
    }
    let found = |set: &[(&str, &str)], url| {
        let mut variables: BTreeMap<_, _> =
            pairs(set).chain(pairs(&[("HOME", home.path().to_str().unwrap())])).collect();
        let logins = shell::complete(&mut variables)?;
        let mut credentials = Credentials::of_variables(&variables, &IDENTITY)?;
        credentials.values.extend(logins);
        route(&credentials, url)
    };
    let own_keys = [("AWS_ACCESS_KEY_ID", "i"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_REGION", "us-west-2")];
    for (set, url, expected) in [
        (&[][..], "s3://b", "https://s3.eu-west-1.amazonaws.com/ eu-west-1 home a/b+c"),
        (&own_keys, "s3://b", "https://s3.us-west-2.amazonaws.com/ us-west-2 i s"),
        (&[("AWS_PROFILE", "lab")], "s3://b", "http://lab:9000/ us-east-1 lab d"),
        (&[("AWS_PROFILE", "company")], "s3://b", "https://s3.eu-north-1.amazonaws.com/ eu-north-1 aws company"),
        (&[], "gs://b", "https://storage.googleapis.com/ eu-west-1 gcloud"),
        (&[("GCE_METADATA_HOST", "host")], "gs://b", "https://storage.googleapis.com/ eu-west-1 metadata host"),
        (&[("AZURE_STORAGE_ACCOUNT", "lake")], "az://b", "https://lake.blob.core.windows.net/ lake az"),
    ] {
        assert_eq!(found(set, url).unwrap(), expected, "{set:?}");
    }
    assert!(found(&[("AWS_PROFILE", "absent")], "s3://b").unwrap_err().contains("absent"));
    assert!(shell::complete(&mut pairs(&[("HOME", "/dev/null")]).collect()).is_ok());
}
