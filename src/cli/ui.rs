//! `kmr ui`. The page has its user's rights, so its address holds a token that other users of the machine lack.

use std::{
    io::{self, IsTerminal, Write},
    net::Ipv4Addr,
    process::{Command, Stdio},
    sync::Arc,
};

use anyhow::Context;
use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, Uri},
    middleware::map_response,
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};
use subtle::ConstantTimeEq;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;

use super::{
    cluster::{Target, job_name},
    display,
    gateway::Gateway,
};
use crate::{
    model::random_hex,
    signals,
    web::{self, Refusal, page},
};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kmr ui\n  kmr ui wordcount -n etl --port 0")]
pub struct Args {
    /// Default: the list of jobs.
    #[arg(value_parser = job_name)]
    job: Option<String>,
    /// The port on this machine; 0 picks a free one.
    #[arg(long, default_value_t = 7471)]
    port: u16,
    /// Only prints the address.
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    target: Target,
}

struct ProxyState {
    token: String,
    gateway: Gateway,
}

pub async fn main(Args { job, port, no_browser, target }: Args, outer: Target) -> anyhow::Result<()> {
    let stopped = signals::termination()?;
    let cluster = target.or(outer).connect().await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let proxy = ProxyState { token: random_hex::<16>(), gateway: Gateway::open(&cluster).await };
    let route = job.map_or(String::new(), |name| format!("#/{}/{name}", cluster.namespace));
    let url = format!("http://{}/{}/{route}", listener.local_addr()?, proxy.token);
    let router = Router::new().fallback(get(answer)).layer(map_response(web::guard)).with_state(Arc::new(proxy));
    tokio::spawn(axum::serve(listener, router).into_future());

    super::print(&format!("{url}\n"))?;
    display::say("Serving the page at that address until Ctrl-C. Whoever has the address sees the jobs that you may.");
    let _redirect = (!no_browser && io::stdout().is_terminal()).then(|| open_browser(&url));
    stopped.await;
    Ok(())
}

/// Every user can read a program's arguments, so the browser gets the address from a file that only this one can read.
fn open_browser(url: &str) -> io::Result<NamedTempFile> {
    let mut redirect = tempfile::Builder::new().prefix("kmr-ui-").suffix(".html").tempfile()?;
    write!(redirect, r#"<!doctype html><meta http-equiv="refresh" content="0; url={url}">"#)?;
    Command::new(OPENER).arg(redirect.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(redirect)
}

async fn answer(State(proxy): State<Arc<ProxyState>>, uri: Uri) -> Result<Response, Refusal> {
    let segments: Vec<_> = uri.path().split('/').skip(1).collect();
    let is_own = |token: &&str| bool::from(token.as_bytes().ct_eq(proxy.token.as_bytes()));
    let Some((token, route)) = segments.split_first().filter(|(token, _)| is_own(token)) else {
        return Err(Refusal(StatusCode::FORBIDDEN, "open the whole address that kmr ui printed".into()));
    };
    match route {
        [] => Ok(Redirect::to(&format!("/{token}/")).into_response()),
        [""] => Ok(Html(page::html(None)).into_response()),
        ["api", "jobs"] => Ok(Json(proxy.gateway.list().await?).into_response()),
        ["api", "jobs", namespace, name, below @ ..] => {
            let below: String = below.iter().map(|segment| format!("/{segment}")).collect();
            proxy.gateway.ask(namespace, name, &format!("{below}?{}", uri.query().unwrap_or_default())).await
        }
        _ => Err(Refusal(StatusCode::NOT_FOUND, "there is no such route".into())),
    }
}
