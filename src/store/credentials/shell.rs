//! Finds what `aws`, `gcloud` and `az` keep in the user's home folder.

use std::{
    collections::BTreeMap,
    io::ErrorKind::{NotADirectory, NotFound, PermissionDenied},
    path::{Path, PathBuf},
};

use ini::{Ini, ParseOption};

// These names stand for logins that only the cloud's own command can use. Only this module sets them.
pub const AWS_PROFILE: &str = "an aws profile";
pub const GCLOUD_LOGIN: &str = "a gcloud login";
pub const AZURE_LOGIN: &str = "an az login";

type Variables = BTreeMap<String, String>;

/// Adds the settings from the home folder that `variables` lacks. Returns the logins that need a cloud's command.
pub fn complete(variables: &mut Variables) -> Result<Variables, String> {
    let mut logins = Variables::new();
    logins.extend(complete_from_profile(variables)?.map(|profile| (AWS_PROFILE.into(), profile)));

    let has = |folder: &Option<PathBuf>, name| folder.as_ref().map(|folder| folder.join(name)).filter(|it| it.exists());
    let gcloud = path(variables, "CLOUDSDK_CONFIG", ".config/gcloud");
    if let Some(file) = has(&gcloud, "application_default_credentials.json") {
        variables.entry("GOOGLE_APPLICATION_CREDENTIALS".into()).or_insert(file.display().to_string());
    }
    logins.extend(has(&gcloud, "credentials.db").map(|_| (GCLOUD_LOGIN.into(), String::new())));
    let azure = path(variables, "AZURE_CONFIG_DIR", ".azure");
    logins.extend(has(&azure, "azureProfile.json").map(|_| (AZURE_LOGIN.into(), String::new())));
    Ok(logins)
}

fn path(variables: &Variables, variable: &str, in_home: &str) -> Option<PathBuf> {
    variables.get(variable).map(PathBuf::from).or_else(|| Some(Path::new(variables.get("HOME")?).join(in_home)))
}

/// Returns the profile's name if its keys come from single sign-on, a role or a program.
fn complete_from_profile(variables: &mut Variables) -> Result<Option<String>, String> {
    let chosen = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE")).cloned();
    let name = chosen.as_deref().unwrap_or("default");
    let config = read(path(variables, "AWS_CONFIG_FILE", ".aws/config"))?;
    let keys = read(path(variables, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"))?;
    let in_config =
        config.section(Some(format!("profile {name}"))).or(config.section(Some(name).filter(|_| name == "default")));
    let sections: Vec<_> =
        [keys.section(Some(name)), in_config.filter(|it| !it.is_empty())].into_iter().flatten().collect();
    if chosen.is_some() && sections.is_empty() && !variables.contains_key("AWS_ACCESS_KEY_ID") {
        return Err(format!("there is no AWS profile {name:?}; correct AWS_PROFILE, or run aws configure"));
    }
    let setting = |key: &str| sections.iter().find_map(|section| section.get(key)).filter(|value| !value.is_empty());
    let of_service = setting("services").and_then(|name| config.section(Some(format!("services {name}"))));
    let endpoint = of_service.and_then(s3_endpoint).or(setting("endpoint_url"));

    let has_other_keys =
        ["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"].iter().any(|it| variables.contains_key(*it));
    let needs_command =
        ["role_arn", "sso_session", "sso_start_url", "login_session"].iter().any(|it| setting(it).is_some())
            || setting("credential_process").is_some() && setting("aws_access_key_id").is_none();
    if !has_other_keys && !needs_command {
        for key in ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"] {
            variables.extend(setting(key).map(|value| (key.to_uppercase(), value.to_owned())));
        }
    }
    let defaults = [
        ("AWS_DEFAULT_REGION", setting("region")),
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_CA_BUNDLE", setting("ca_bundle")),
    ];
    for (variable, value) in defaults.into_iter().filter_map(|(variable, value)| Some((variable, value?))) {
        variables.entry(variable.into()).or_insert_with(|| value.into());
    }
    Ok((needs_command && !has_other_keys).then(|| name.to_owned()))
}

/// In a `services` section, a service's settings are the indented lines after its name.
fn s3_endpoint(services: &ini::Properties) -> Option<&str> {
    let mut lines = services.get("s3")?.lines().filter_map(|line| line.split_once('='));
    lines.find(|(key, _)| key.trim() == "endpoint_url").map(|(_, url)| url.trim())
}

fn read(file: Option<PathBuf>) -> Result<Ini, String> {
    let Some(file) = file else { return Ok(Ini::new()) };
    let options = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..Default::default()
    };
    match Ini::load_from_file_opt(&file, options) {
        // In a container, `HOME` is often another user's, or no folder at all.
        Err(ini::Error::Io(error)) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            Ok(Ini::new())
        }
        loaded => loaded.map_err(|error| format!("cannot read {}: {error}", file.display())),
    }
}
