//! `kmr ui`.

use std::{
    io::IsTerminal,
    process::{Command, Stdio},
};

use super::{
    cluster::{Target, job_name},
    display,
    gateway::Gateway,
};
use crate::signals;

pub const USUAL_PORT: u16 = 7471;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kmr ui\n  kmr ui wordcount -n etl --port 0")]
pub struct Args {
    /// Default: the list of jobs.
    #[arg(value_parser = job_name)]
    job: Option<String>,
    /// The port on this machine; 0 picks a free one.
    #[arg(long, default_value_t = USUAL_PORT)]
    port: u16,
    /// Only prints the address.
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    target: Target,
}

pub async fn main(args: Args, outer: Target) -> anyhow::Result<()> {
    let (stopped, cluster) = (signals::termination()?, args.target.or(outer).connect().await?);
    let gateway = Gateway::open(&cluster, args.port).await?;
    let route = args.job.map_or(String::new(), |name| format!("#/{}/{name}", cluster.namespace));
    let url = format!("{}/{route}", gateway.origin);
    super::print(&format!("{url}\n"))?;
    display::say("Serving the page at that address until Ctrl-C.");
    if !args.no_browser && std::io::stdout().is_terminal() {
        drop(Command::new("xdg-open").arg(url).stdout(Stdio::null()).stderr(Stdio::null()).spawn());
    }
    stopped.await;
    Ok(())
}
