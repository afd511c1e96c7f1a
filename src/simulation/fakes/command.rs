//! Turns a pod's container into the arguments that kmr would parse there, with its volumes as temporary folders.

use std::{
    collections::BTreeMap,
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::resources::{Resources, SECRETS, items, name_of};
use crate::api::Amount;

#[derive(Default)]
pub struct Command {
    /// From the subcommand on.
    pub words: Vec<String>,
    variables: BTreeMap<String, String>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn decoded(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.as_str()?).ok()
}

impl Command {
    pub fn of_words(words: &str) -> Self {
        Self { words: words.split(' ').map(Into::into).collect(), ..Self::default() }
    }

    /// `None` while a Secret that the pod needs is missing.
    pub fn of_pod(pod: &Value, address: IpAddr, resources: &Resources, disk: &Path) -> Option<Self> {
        let container = &pod["spec"]["containers"][0];
        let mut command = Self::default();
        command.words.extend(items(&container["command"]).skip(1).map(|word| text(word).replace("$$", "$")));
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"];
            let value = if let Some(key) = source.get("secretKeyRef") {
                let secret = resources.get(SECRETS, text(&key["name"])).unwrap_or_default();
                match decoded(&secret["data"][text(&key["key"])]) {
                    None if key["optional"] == true => continue,
                    value => String::from_utf8_lossy(&value?).into_owned(),
                }
            } else if source["fieldRef"]["fieldPath"] == "status.podIP" {
                address.to_string()
            } else if source["resourceFieldRef"]["resource"] == "limits.memory" {
                Amount(text(&container["resources"]["limits"]["memory"]).into()).value().to_string()
            } else {
                text(&variable["value"]).replace("$$", "$")
            };
            command.variables.insert(text(&variable["name"]).into(), value);
        }
        // A volume's folder may itself be below another volume's path, such as `/tmp`.
        let given = command.words.clone();
        for mount in items(&container["volumeMounts"]) {
            let path = text(&mount["mountPath"]);
            let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"])?;
            for (word, _) in command.words.iter_mut().zip(&given).filter(|(_, given)| given.starts_with(path)) {
                *word = word.replacen(path, folder_for(volume, pod, resources, disk)?.to_str()?, 1);
            }
        }
        Some(command)
    }

    /// Variables become flags, because all simulated processes share one environment.
    pub fn parse<A: clap::Args>(&self) -> Result<A, clap::Error> {
        let parser = A::augment_args(clap::Command::new("kmr"));
        let from_variables = parser.get_arguments().filter_map(|argument| {
            let value = self.variables.get(argument.get_env()?.to_str()?)?;
            Some(format!("--{}={value}", argument.get_long()?))
        });
        let words = Vec::from_iter(self.words.iter().cloned().chain(from_variables));
        A::from_arg_matches(&parser.try_get_matches_from(words)?)
    }
}

/// Pods that mount the same Secret share its folder.
fn folder_for(volume: &Value, pod: &Value, resources: &Resources, disk: &Path) -> Option<PathBuf> {
    let secret = match volume.get("secret") {
        Some(source) => Some(resources.get(SECRETS, text(&source["secretName"])).ok()?),
        None => None,
    };
    let owner = secret.as_deref().unwrap_or(pod);
    let folder = disk.join(format!("{}-{}-{}", name_of(owner), text(&owner["metadata"]["uid"]), text(&volume["name"])));
    if fs::create_dir(&folder).is_ok() {
        for (key, value) in owner["data"].as_object().into_iter().flatten() {
            fs::write(folder.join(key), decoded(value)?).expect("the temporary folder takes a small file");
        }
    }
    Some(folder)
}
