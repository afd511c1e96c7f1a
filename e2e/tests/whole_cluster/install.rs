//! Other ways to install kmr. The shared operator is stopped meanwhile, or it would answer these jobs too.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::harness::{
    Bucket, Fault, Proxy, Run, SMALL, Test, helm, kubectl, manifest, mc, merged, operator::Stopped, repository, setting,
};

/// A namespace that the shared release does not know.
struct Own {
    name: String,
    _stopped: Stopped,
}

impl Own {
    fn new() -> Self {
        let name = format!("e2e-own-{:08x}", fastrand::u32(..));
        let own = Self { name, _stopped: Stopped::new() };
        let labels = json!({"kmr.dev/e2e": "true", "pod-security.kubernetes.io/enforce": "restricted"});
        own.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": own.name, "labels": labels}}));
        own
    }

    fn kubectl(&self, arguments: &[&str]) -> String {
        kubectl(&self.name).args(arguments).current_dir(repository()).run()
    }

    fn apply(&self, object: &Value) {
        kubectl(&self.name).args(["apply", "-f", "-"]).feed(&object.to_string()).unwrap();
    }

    /// From the packaged chart, as someone who has every right in this namespace, and none outside it.
    fn install(&self, changes: Value) {
        self.kubectl(&["create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant"]);
        let image = setting("E2E_KMR_IMAGE");
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let values = json!({
            "image": {"repository": repository, "tag": tag},
            "jobNamespaces": [self.name],
            "replicas": 1,
            "crds": {"install": false},
            "rbac": {"clusterWide": false},
        });
        let folder = tempfile::tempdir().unwrap();
        helm(&self.name).args(["package", "charts/kmr", "--destination"]).arg(folder.path()).run();
        let chart = format!("{}/kmr-{}.tgz", folder.path().display(), env!("CARGO_PKG_VERSION"));
        let install = ["install", "own", &chart, "--kube-as-user=tenant", "--wait", "--timeout=3m", "-f", "-"];
        helm(&self.name).args(install).feed(&merged(values, changes).to_string()).unwrap();
    }

    /// Waits for the job to end, and returns its phase and message.
    fn outcome(&self, job: &str) -> String {
        self.kubectl(&["wait", "mrj", job, "--for=condition=Finished", "--timeout=3m"]);
        self.kubectl(&["get", "mrj", job, "-o", "jsonpath={.status.phase}: {.status.message}"])
    }

    #[track_caller]
    fn assert_ends(&self, name: &str, spec: Value, words: &str) {
        self.apply(&manifest(name, spec));
        let outcome = self.outcome(name);
        assert!(outcome.contains(words), "{name}: {outcome}");
    }
}

impl Drop for Own {
    fn drop(&mut self) {
        let ask = |arguments: &[&str]| kubectl(&self.name).args(arguments).try_run().unwrap_or_else(|error| error);
        if std::thread::panicking() {
            println!("{}{}", ask(&["get", "mrj,pods,events", "-o", "wide"]), ask(&["logs", "deployment/kmr-operator"]));
        }
        ask(&["delete", "mrj", "--all", "--timeout=30s"]);
        ask(&["delete", "clusterrole,clusterrolebinding", "-l", &format!("kmr.dev/e2e={}", self.name)]);
        ask(&["delete", "deployments", "--all", "--cascade=foreground"]);
        ask(&["delete", "namespace", &self.name, "--wait=false"]);
    }
}

fn push_trial_store_image() -> String {
    let script = r#"root=$(mktemp -d); trap 'rm -r "$root"' EXIT; chmod 755 "$root"; mkdir "$root/bin"
        cp /bin/busybox $(command -v minio mc) "$root/bin"
        for name in sh seq sleep; do ln -s busybox "$root/bin/$name"; done
        cp -L --parents /lib64/ld-linux-x86-64.so.2 /lib/x86_64-linux-gnu/lib{c.so.6,dl.so.2,pthread.so.0,resolv.so.2} "$root"
        e2e/cluster push trial-store "$root""#;
    Command::new("bash").args(["-ec", script]).current_dir(repository()).run().trim().to_owned()
}

#[test]
fn roles_alone_and_the_trial_store_give_a_first_job() {
    let test = Test::start_alone();
    let own = Own::new();
    own.install(json!({
        "trialStore": {"enabled": true, "image": push_trial_store_image()},
        "allowedEndpoints": ["https://s3.example.com"],
        "networkPolicy": {"enabled": true, "jobEgress": [{}]},
    }));
    own.kubectl(&["apply", "-f", "manifests/examples/wordcount-builtin.yaml"]);
    assert_eq!(own.outcome("wordcount-builtin"), "Succeeded: the output is committed");
    let read = |path: &str| {
        own.kubectl(&["exec", "deploy/kmr-trial-store", "--", "mc", "cat", &format!("trial/results/{path}")])
    };
    assert!(read("wordcount-builtin/part-00000").contains("\nfish\t3\n"));
    helm(&own.name).args(["test", "own"]).run();
    assert_eq!(read("kmr-test/part-00000"), read("wordcount-builtin/part-00000"));
    assert_eq!(own.kubectl(&["get", "networkpolicies", "-o", "name"]).lines().count(), 2);

    own.apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}, "stringData": test.storage()}),
    );
    own.assert_ends("other", test.small_spec(json!({"storage": {"secretName": "other"}})), "allowedEndpoints");
    assert!(test.proxy.requests().is_empty());
}

#[test]
fn kustomize_installs_without_helm() {
    let test = Test::start_alone();
    let (own, overlay) = (Own::new(), tempfile::tempdir().unwrap());
    Command::new("cp").arg("-r").arg(repository().join("manifests")).arg(overlay.path()).run();
    // Into the test's own namespace, in place of `kmr-system` and `default`.
    let install = overlay.path().join("manifests/install.yaml");
    let moved = fs::read_to_string(&install).unwrap().replace("kmr-system", &own.name);
    fs::write(install, moved.replace("\"default\"", &own.name).replace("=default", &format!("={}", own.name))).unwrap();
    let image = setting("E2E_KMR_IMAGE");
    let (name, tag) = image.rsplit_once(':').unwrap();
    let kustomization = json!({
        "resources": ["manifests"],
        "images": [{"name": "kmr", "newName": name, "newTag": tag}],
        "labels": [{"pairs": {"kmr.dev/e2e": own.name}}],
    });
    fs::write(overlay.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    kubectl(&own.name).args(["apply", "-k"]).arg(overlay.path()).run();

    own.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "kmr-storage"}, "stringData": test.storage()}));
    own.assert_ends("job", test.small_spec(json!({})), "Succeeded");
    assert_eq!(test.bucket.output_text("out"), SMALL);
}

/// A stand-in for the cloud's token service. A pod's token is its host name.
fn exchange_token(request: &str) -> String {
    let user = if request.contains("WebIdentityToken=kmr-operator") {
        "operator-role".into()
    } else {
        setting("E2E_S3_ACCESS_KEY")
    };
    let secret = if user == "operator-role" { user.clone() } else { setting("E2E_S3_SECRET_KEY") };
    format!(
        "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
         <AccessKeyId>{user}</AccessKeyId><SecretAccessKey>{secret}</SecretAccessKey><SessionToken></SessionToken>
         <Expiration>2100-01-01T00:00:00Z</Expiration>
         </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
    )
}

#[test]
fn with_workload_identity_the_operator_needs_only_the_staging_root() {
    let test = Test::start_alone();
    let (own, staging, tokens) = (Own::new(), Bucket::create(), Proxy::start());
    let _exchange = tokens.inject(Fault::Answer(exchange_token), |_| true);
    let statement =
        json!({"Effect": "Allow", "Action": ["s3:*"], "Resource": [format!("arn:aws:s3:::{}*", staging.name)]});
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    mc().args(["admin", "policy", "create", "test", &staging.name, "/dev/stdin"]).feed(&policy).unwrap();
    mc().args(["admin", "user", "add", "test", "operator-role", "operator-role"]).run();
    mc().args(["admin", "policy", "attach", "test", &staging.name, "--user", "operator-role"]).run();
    let env = json!({
        "AWS_ENDPOINT_URL": test.proxy.url(),
        "AWS_ENDPOINT_URL_STS": tokens.url(),
        "AWS_ROLE_ARN": "role",
        "AWS_WEB_IDENTITY_TOKEN_FILE": "/etc/hostname",
    });
    own.install(json!({"workloadIdentity": {"stagingRoot": staging.url("root"), "env": env}}));

    let spec = test.small_spec(json!({"storage": {"workloadIdentity": true}}));
    own.assert_ends("job", spec.clone(), "Succeeded");
    assert_eq!(test.bucket.output_text("out"), SMALL);
    own.assert_ends("again", spec.clone(), "already exists");
    own.assert_ends(
        "staging",
        merged(spec.clone(), json!({"storage": {"staging": test.bucket.url("mine")}})),
        "remove storage.staging",
    );
    own.assert_ends(
        "file",
        merged(spec, json!({"files": [{"url": staging.url("root/another/keys")}]})),
        "must be under",
    );
    own.assert_ends("no-opt-in", test.small_spec(json!({"startupTimeout": "1s"})), "kmr-storage does not exist");
    own.kubectl(&["delete", "mrj", "--all", "--timeout=2m"]);
    assert!(test.proxy.requests().iter().all(|request| request.status != Some(403)), "the operator left its root");
    assert!(staging.list("root").iter().all(|name| name.starts_with("_claims/")));
    assert!(tokens.requests().iter().any(|request| request.query.contains("-am-1")));
    staging.remove();
}
