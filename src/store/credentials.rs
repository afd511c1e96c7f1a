//! The keys and address of an S3 store. They are always explicit: no metadata service is ever asked.

use url::Url;

#[derive(Clone)]
pub struct Credentials {
    pub(super) key_id: String,
    pub(super) secret: String,
    pub(super) session_token: Option<String>,
    pub(super) region: String,
    /// `None` means Amazon S3.
    pub(super) endpoint: Option<Url>,
}

impl Credentials {
    /// The keys of the storage Secret, and the environment variables, that are read.
    pub const VARIABLES: [&str; 5] =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_ENDPOINT_URL"];

    /// An error is what is wrong with the source, to follow its name in a sentence.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        // `echo key | base64` leaves a newline.
        let values =
            Self::VARIABLES.map(|name| Some(lookup(name)?.trim().to_owned()).filter(|value| !value.is_empty()));
        let unsendable = |value: &String| !value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        if let Some(index) = values.iter().position(|value| value.as_ref().is_some_and(unsendable)) {
            return Err(format!("has a character in {} that is not printable ASCII", Self::VARIABLES[index]));
        }
        let [Some(key_id), Some(secret), session_token, region, endpoint] = values else {
            return Err("needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
        };
        let region = region.unwrap_or_else(|| "us-east-1".into());
        // The region becomes part of a host name.
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err("has an AWS_REGION that is not a name such as eu-west-1".into());
        }
        let endpoint = endpoint.map(|text| parse_endpoint(&text)).transpose()?;
        Ok(Self { key_id, secret, session_token, region, endpoint })
    }

    pub fn from_environment() -> Result<Self, String> {
        Self::read(|name| std::env::var(name).ok()).map_err(|problem| format!("to use S3, the environment {problem}"))
    }

    /// The scheme, host and port that requests go to.
    pub fn origin(&self) -> String {
        let amazon = || format!("https://s3.{}.amazonaws.com", self.region);
        self.endpoint.as_ref().map_or_else(amazon, |url| url.origin().ascii_serialization())
    }
}

fn parse_endpoint(text: &str) -> Result<Url, String> {
    let plain = |url: &Url| url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    let sendable = |url: &Url| matches!(url.scheme(), "http" | "https") && url.as_str().parse::<http::Uri>().is_ok();
    let url = Url::parse(text).ok().filter(|url| plain(url) && sendable(url));
    url.ok_or_else(|| "has an AWS_ENDPOINT_URL that is not a URL such as http://minio.storage:9000".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<Credentials, String> {
        let keys = [("AWS_ACCESS_KEY_ID", "id\n"), ("AWS_SECRET_ACCESS_KEY", "secret")];
        Credentials::read(|name| pairs.iter().chain(&keys).find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn a_trailing_newline_is_not_part_of_a_key() {
        assert_eq!(read(&[]).unwrap().key_id, "id");
    }

    #[test]
    fn missing_keys_and_values_that_would_misdirect_a_request_are_refused() {
        for bad in [
            ("AWS_SECRET_ACCESS_KEY", ""),
            ("AWS_SESSION_TOKEN", "a\nb"),
            ("AWS_REGION", "x.example/"),
            ("AWS_ENDPOINT_URL", "minio:9000"),
        ] {
            assert!(read(&[bad]).err().unwrap().contains(bad.0), "{bad:?}");
        }
    }
}
