//! The variables that come from ConfigMaps and Secrets, and how a worker learns which of them to hide.

use std::{
    process::Command,
    sync::{Mutex, Once, PoisonError},
};

use crate::{
    api::manifest::Variables,
    engine::secrets,
    model::TaskKind,
    protocol::{SECRET_PREFIX, TOKEN_VARIABLE},
    store::Credentials,
};

/// A store's shorter key, such as a trial's, is a word that its error messages need too.
const MIN_STORE_KEY: usize = 8;

/// They stay in memory, since anything in the spec is written to staging.
static PROVIDED: Mutex<Option<Variables>> = Mutex::new(None);

/// Gives the commands of this process's next local runs what a pod would have in its own environment.
pub fn provide(variables: Variables) {
    let all = variables.map.iter().chain(&variables.reduce);
    secrets::add(all.filter(|variable| variable.is_secret).map(|variable| variable.value.as_str()));
    *PROVIDED.lock().unwrap_or_else(PoisonError::into_inner) = Some(variables);
}

pub(super) fn apply(command: &mut Command, kind: TaskKind) {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(SECRET_PREFIX)) {
        command.env_remove(name);
    }
    if let Some(provided) = &*PROVIDED.lock().unwrap_or_else(PoisonError::into_inner) {
        command.envs(provided.of(kind).iter().map(|variable| (&variable.name, &variable.value)));
    }
}

/// Hides the secrets in this process's own environment, which `env` or `set -x` would leave in logs and status.
pub(super) fn hide_own_secrets() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let is_secret = |name: &str, value: &str| {
            let is_key = Credentials::CONFIDENTIAL.iter().any(|key| name.ends_with(key)) || name == TOKEN_VARIABLE;
            name.starts_with(SECRET_PREFIX) || is_key && value.len() >= MIN_STORE_KEY
        };
        let own = std::env::vars_os().filter_map(|(name, value)| {
            let value = value.to_string_lossy().into_owned();
            is_secret(&name.to_string_lossy(), &value).then_some(value)
        });
        secrets::add(Vec::from_iter(own).iter().map(String::as_str));
    });
}
