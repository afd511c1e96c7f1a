//! Refreshes the token of a kubeconfig's `oidc` provider, and saves it as `kubectl` does.
//!
//! kube refreshes only in memory. Many issuers take a refresh token once, so that alone would log the user out.

use std::{collections::HashMap, fs, io::Write, path::Path, time::Duration};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;

use super::{display, kubeconfig::certificates};
use crate::api::{manifest::documents, yaml::to_yaml};

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const MARGIN_SECONDS: f64 = 30.0;

type Settings = HashMap<String, String>;

#[derive(Deserialize)]
struct Discovery {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    refresh_token: Option<String>,
}

/// `file` is the kubeconfig that defines `user`.
pub async fn refresh_if_expired(settings: &mut Settings, file: &Path, user: &str) -> anyhow::Result<()> {
    let soon = jiff::Timestamp::now().as_second() as f64 + MARGIN_SECONDS;
    if settings.get(ID_TOKEN).and_then(|token| expiry(token)).is_some_and(|expiry| expiry > soon) {
        return Ok(());
    }
    let tokens =
        refresh(settings).await.context("your OIDC token has expired and cannot be refreshed; log in again")?;
    settings.insert(ID_TOKEN.into(), tokens.id_token);
    settings.extend(tokens.refresh_token.map(|token| (REFRESH_TOKEN.into(), token)));
    if let Err(error) = save(settings, file, user) {
        display::say(&format!("warning: cannot save the new OIDC token in {}: {error:#}", file.display()));
    }
    Ok(())
}

fn expiry(token: &str) -> Option<f64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()
}

async fn refresh(settings: &Settings) -> anyhow::Result<Tokens> {
    let required = |name: &str| settings.get(name).with_context(|| format!("the kubeconfig has no {name}"));
    let mut http =
        reqwest::Client::builder().timeout(Duration::from_secs(30)).redirect(reqwest::redirect::Policy::none());
    let authority = ["idp-certificate-authority-data", "idp-certificate-authority"].map(|name| settings.get(name));
    if let Some(roots) = certificates(authority[0], authority[1])? {
        let roots = roots.iter().map(|der| reqwest::Certificate::from_der(der));
        http = http.tls_certs_only(roots.collect::<Result<Vec<_>, _>>()?);
    }
    let http = http.build()?;
    let client_id = required("client-id")?;
    let secret = settings.get("client-secret").filter(|secret| !secret.is_empty());
    let grant =
        [("grant_type", "refresh_token"), ("refresh_token", required(REFRESH_TOKEN)?), ("client_id", client_id)];
    let issuer = required("idp-issuer-url")?.trim_end_matches('/');
    let discovery = http.get(format!("{issuer}/.well-known/openid-configuration")).send().await?;
    let Discovery { token_endpoint } = discovery.error_for_status()?.json().await?;

    let post = |secret: Option<&String>| {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(grant).extend_pairs(secret.map(|secret| ("client_secret", secret)));
        http.post(&token_endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.finish())
    };
    // Some issuers want the client's secret in the form, and some in a header.
    let mut answer = post(secret).send().await?;
    if answer.status().is_client_error() {
        answer = post(None).basic_auth(client_id, secret).send().await?;
    }
    Ok(answer.error_for_status()?.json().await?)
}

fn save(settings: &Settings, file: &Path, user: &str) -> anyhow::Result<()> {
    let file = file.canonicalize()?;
    let mut documents = documents(&fs::read(&file)?).map_err(anyhow::Error::msg)?;
    let mut users = documents.iter_mut().filter_map(|document| document.get_mut("users")?.as_array_mut()).flatten();
    let saved = users.find(|it| it["name"] == user).and_then(|it| it.pointer_mut("/user/auth-provider/config"));
    *saved.context("the user is no longer there")? = serde_json::to_value(settings)?;
    let mut replacement = tempfile::NamedTempFile::new_in(file.with_file_name(""))?;
    replacement.write_all(Vec::from_iter(documents.iter().map(to_yaml)).join("---\n").as_bytes())?;
    replacement.as_file().set_permissions(fs::metadata(&file)?.permissions())?;
    replacement.as_file().sync_all()?;
    replacement.persist(file)?;
    Ok(())
}
