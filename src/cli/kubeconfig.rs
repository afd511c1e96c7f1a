//! Reads a kubeconfig as `kubectl` does.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{
    Config,
    config::{self, Kubeconfig},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{oidc, proxy};
use crate::api::manifest::expand_home;

/// With no file, a process in a pod uses the pod's account.
pub async fn load(given: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    let files = match given {
        Some(path) => vec![read(expand_home(path)?)?],
        None => usual_paths().into_iter().filter(|path| path.exists()).map(read).collect::<Result<_, _>>()?,
    };
    if files.is_empty() {
        let tried = Vec::from_iter(usual_paths().iter().map(|path| path.display().to_string())).join(" or ");
        let in_pod = Config::incluster().ok().filter(|_| context.is_none());
        return in_pod.with_context(|| format!("no cluster is configured, since there is no {tried}; set KUBECONFIG"));
    }
    let merged = files.iter().try_fold(Kubeconfig::default(), |merged, (_, next)| merged.merge(next.clone()))?;
    let chosen = context.or(merged.current_context.as_deref()).filter(|name| !name.is_empty());
    let chosen = chosen.context("no cluster is configured, since there is no current context; set --context")?;
    let context = merged.contexts.iter().find(|it| it.name == chosen).and_then(|it| it.context.as_ref());
    let context = context.with_context(|| format!("the kubeconfig has no context {chosen}; check --context"))?;
    let cluster = merged.clusters.iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster.as_ref());
    let cluster = cluster.with_context(|| format!("the kubeconfig has no cluster {}; add it", context.cluster))?;

    let mut config = reaching(cluster).with_context(|| format!("cannot use the cluster {}", context.cluster))?;
    config.default_namespace = context.namespace.clone().filter(|name| !name.is_empty()).unwrap_or("default".into());
    let user = files.iter().find_map(|(path, file)| {
        Some((path, file.auth_infos.iter().find(|user| Some(&user.name) == context.user.as_ref())?))
    });
    if let Some((path, user)) = user {
        config.auth_info = user.auth_info.clone().unwrap_or_default();
        if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
            plugin.cluster = Some(cluster.try_into()?);
        }
        if let Some(provider) = config.auth_info.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
            oidc::refresh_if_expired(&mut provider.config, path, &user.name).await?;
        }
    }
    Ok(config)
}

fn usual_paths() -> Vec<PathBuf> {
    let list = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()).unwrap_or("~/.kube/config".into());
    let paths = std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty());
    paths.map(|path| expand_home(&path).unwrap_or(path)).collect()
}

fn read(path: PathBuf) -> anyhow::Result<(PathBuf, Kubeconfig)> {
    match Kubeconfig::read_from(&path) {
        Ok(file) => Ok((path, file)),
        Err(error) => {
            // Only the error's first line is shown. The others quote the file, which holds logins.
            let error = error.to_string();
            bail!("cannot use the kubeconfig {}: {}", path.display(), error.lines().next().unwrap_or_default())
        }
    }
}

/// kube's own loader has other rules for proxies, and fails on a `NO_PROXY` that ends in a comma.
fn reaching(cluster: &config::Cluster) -> anyhow::Result<Config> {
    let server = cluster.server.as_deref().context("it has no server; add one")?;
    let mut config = Config::new(server.parse().context("its server is not a URL")?);
    config.proxy_url =
        proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;
    config.root_cert =
        certificates(cluster.certificate_authority_data.as_ref(), cluster.certificate_authority.as_ref())?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    Ok(config)
}

/// Converts PEM certificates, given in base64 or in a file, to DER.
pub fn certificates(base64: Option<&String>, file: Option<&String>) -> anyhow::Result<Option<Vec<Vec<u8>>>> {
    let pem = match (base64.filter(|text| !text.is_empty()), file.filter(|path| !path.is_empty())) {
        (Some(text), _) => BASE64_STANDARD
            .decode(text.split_whitespace().collect::<String>())
            .context("the certificate authority is not in base64")?,
        (None, Some(path)) => std::fs::read(path).with_context(|| format!("cannot read {path}"))?,
        (None, None) => return Ok(None),
    };
    let parsed = CertificateDer::pem_slice_iter(&pem).map(|certificate| certificate.map(|der| der.to_vec()));
    parsed.collect::<Result<_, _>>().map(Some).map_err(|error| anyhow!("the certificate authority is not PEM: {error}"))
}
