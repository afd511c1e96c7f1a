//! Short-lived keys that object_store cannot fetch by itself.

use std::{
    fmt,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};
use object_store::{
    CredentialProvider,
    aws::{AwsCredential, AwsCredentialProvider},
    client::HttpRequestBody,
    gcp::{GcpCredential, GcpCredentialProvider},
};
use serde::Deserialize;
use tokio::{process::Command, sync::Mutex};

use super::{AnyError, transport::Transport};

/// How long a key is reused. The cloud commands and the metadata service renew a key some minutes before it expires.
const KEEP_FOR: Duration = Duration::from_secs(120);

/// A command could not give keys, and asking again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotLoggedIn(String);

struct Renewing<T> {
    fetch: Box<dyn Fn() -> BoxFuture<'static, Result<T, AnyError>> + Send + Sync>,
    current: Mutex<Option<(Instant, Arc<T>)>>,
}

impl<T> fmt::Debug for Renewing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewing")
    }
}

#[async_trait]
impl<T: Send + Sync> CredentialProvider for Renewing<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let mut current = self.current.lock().await;
        if let Some((_, credential)) = current.as_ref().filter(|(fetched, _)| fetched.elapsed() < KEEP_FOR) {
            return Ok(credential.clone());
        }
        let fresh = (self.fetch)().await.map_err(|source| object_store::Error::Generic { store: "login", source })?;
        Ok(current.insert((Instant::now(), Arc::new(fresh))).1.clone())
    }
}

fn renewing<T, F>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Arc<Renewing<T>>
where
    F: Future<Output = Result<T, AnyError>> + Send + 'static,
{
    Arc::new(Renewing { fetch: Box::new(move || fetch().boxed()), current: Mutex::default() })
}

async fn output_of(program: &str, arguments: &[&str]) -> Result<String, NotLoggedIn> {
    let mut command = Command::new(program);
    command.args(arguments).env("AWS_EC2_METADATA_DISABLED", "true").stdin(Stdio::null()).kill_on_drop(true);
    let failed = |why: &str| NotLoggedIn(format!("`{program} {}` gave no keys: {}", arguments.join(" "), why.trim()));
    let output = command.output().await.map_err(|error| failed(&format!("{error}; install it, or set the keys")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr))),
    }
}

pub fn aws_profile(profile: String) -> AwsCredentialProvider {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Keys {
        access_key_id: String,
        secret_access_key: String,
        session_token: Option<String>,
    }
    renewing(move || {
        let profile = format!("--profile={profile}");
        async move {
            let printed = output_of("aws", &["configure", "export-credentials", &profile]).await?;
            // The parser's error text could quote a key.
            let keys: Keys = serde_json::from_str(&printed).map_err(|_| NotLoggedIn("aws printed no keys".into()))?;
            Ok(AwsCredential {
                key_id: keys.access_key_id,
                secret_key: keys.secret_access_key,
                token: keys.session_token,
            })
        }
    })
}

pub fn gcloud() -> GcpCredentialProvider {
    renewing(|| async { Ok(GcpCredential { bearer: output_of("gcloud", &["auth", "print-access-token"]).await? }) })
}

/// object_store's own provider would fall back to a fixed address if `host` did not answer.
pub fn google_metadata(host: &str, transport: Transport) -> GcpCredentialProvider {
    #[derive(Deserialize)]
    struct Token {
        access_token: String,
    }
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    renewing(move || {
        let request = http::Request::get(&url).header("Metadata-Flavor", "Google").body(HttpRequestBody::empty());
        let transport = transport.clone();
        async move {
            let reply = transport.exchange(request?).await?;
            let token: Token =
                serde_json::from_slice(reply.body()).map_err(|_| "the metadata service gave no token")?;
            Ok(GcpCredential { bearer: token.access_token })
        }
    })
}
