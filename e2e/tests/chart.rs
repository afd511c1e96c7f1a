//! What the chart renders for clusters that cannot run here.

use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::{Run, merged, repository, text};

/// The objects that the chart makes with the trial store, `values` and further arguments to Helm.
fn render(values: Value, arguments: &[&str]) -> Result<Vec<Value>, String> {
    let values = merged(json!({"crds": {"install": false}, "trialStore": {"enabled": true}}), values);
    let mut helm = Command::new("helm");
    helm.args(["template", "kmr", "charts/kmr", "-f", "-"]).args(arguments).current_dir(repository());
    let documents = helm.feed(&values.to_string())?;
    Ok(serde_yaml::Deserializer::from_slice(&documents).map(|document| Value::deserialize(document).unwrap()).collect())
}

/// The specs of the chart's pods.
struct Pods {
    operator: Value,
    trial_store: Value,
    test: Value,
}

impl Pods {
    fn render(values: Value, arguments: &[&str]) -> Self {
        let objects = render(values, arguments).unwrap();
        let spec = |kind: &str, name: &str| {
            &objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()["spec"]
        };
        Self {
            operator: spec("Deployment", "kmr-operator")["template"]["spec"].clone(),
            trial_store: spec("Deployment", "kmr-trial-store")["template"]["spec"].clone(),
            test: spec("Pod", "kmr-test").clone(),
        }
    }

    fn all(&self) -> [&Value; 3] {
        [&self.operator, &self.trial_store, &self.test]
    }

    /// The values that the operator gets for a flag.
    fn flag(&self, name: &str) -> Vec<&str> {
        let arguments = self.operator["containers"][0]["args"].as_array().unwrap();
        arguments.iter().filter_map(|argument| text(argument).strip_prefix(name)?.strip_prefix('=')).collect()
    }
}

#[test]
fn the_chart_admits_vendors_versions_and_refuses_old_ones() {
    for version in ["1.30.0", "v1.30.0-gke.1", "v1.34.1-eks-113cf36", "v1.33.4+k3s1"] {
        render(json!({}), &["--kube-version", version]).unwrap();
    }
    for version in ["1.29.15", "v1.29.15-eks-77b1e4e"] {
        let error = render(json!({}), &["--kube-version", version]).unwrap_err();
        assert!(error.contains("kubeVersion"), "{error}");
    }
}

#[test]
fn the_chart_leaves_the_user_to_openshift() {
    const OPENSHIFT: &[&str] = &["--api-versions", "security.openshift.io/v1"];
    let cases: [(Value, &[&str], Value, &[&str]); 6] = [
        (json!({}), &[], json!(65532), &[]),
        // `helm upgrade --reuse-values` gives a chart none of the values that it has gained.
        (json!({}), &["--set", "runAsUser=null"], json!(65532), &[]),
        (json!({}), OPENSHIFT, Value::Null, &["none"]),
        (json!({"runAsUser": "none"}), &[], Value::Null, &["none"]),
        (json!({"runAsUser": 1_000_680_000}), OPENSHIFT, json!(1_000_680_000), &["1000680000"]),
        (json!({}), &["--set", "runAsUser=1000"], json!(1000), &["1000"]),
    ];
    for (values, arguments, user, flag) in cases {
        let pods = Pods::render(values, arguments);
        assert_eq!(pods.flag("--run-as-user"), flag);
        for security in pods.all().map(|pod| &pod["securityContext"]) {
            assert_eq!(security["runAsUser"], user);
            assert_eq!(security["runAsGroup"], user);
            assert_eq!(security["runAsNonRoot"], true);
        }
    }
    assert!(render(json!({"runAsUser": 0}), &[]).unwrap_err().contains("runAsUser"));
}

#[test]
fn the_charts_pods_run_only_where_their_image_can() {
    let terms = |pod: &Value| {
        pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"].clone()
    };
    let arm = json!({"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]});
    let pods = Pods::render(json!({"image": {"architectures": ["arm64"]}, "nodeSelector": {"pool": "a"}}), &[]);
    assert_eq!(pods.all().map(|pod| text(&pod["nodeSelector"]["kubernetes.io/os"])), ["linux"; 3]);
    assert_eq!(pods.operator["nodeSelector"]["pool"], "a");
    assert_eq!(terms(&pods.operator), json!([{"matchExpressions": [arm]}]));
    assert_eq!(terms(&pods.test), terms(&pods.operator));
    assert!(pods.operator["affinity"]["podAntiAffinity"].is_object());

    let zone = json!({"key": "zone", "operator": "Exists"});
    let node = json!({"key": "metadata.name", "operator": "In", "values": ["node1"]});
    let own = json!({"nodeSelectorTerms": [{"matchExpressions": [zone]}, {"matchFields": [node]}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": own}});
    let pods = Pods::render(json!({"image": {"architectures": ["arm64"]}, "affinity": affinity}), &[]);
    let both = json!([{"matchExpressions": [zone, arm]}, {"matchFields": [node], "matchExpressions": [arm]}]);
    assert_eq!(terms(&pods.operator), both);

    let pods = Pods::render(json!({"image": {"architectures": ["amd64", "arm64"]}}), &[]);
    assert_eq!(pods.flag("--image-arch"), ["amd64", "arm64"]);
}

#[test]
fn the_trial_store_sends_no_telemetry_and_refuses_minios_image() {
    let pods = Pods::render(json!({}), &[]);
    let arguments = pods.trial_store["containers"][0]["args"].as_array().unwrap();
    assert!(arguments.contains(&json!("-master.telemetry=false")));

    let old = json!({"trialStore": {"image": "minio/minio:RELEASE.2025-01-20T14-49-07Z"}});
    let error = render(old, &[]).unwrap_err();
    assert!(error.contains("trialStore.image names MinIO; remove that value"), "{error}");
}

#[test]
fn workload_identitys_variables_reach_the_operator_and_jobs() {
    let buckets = r#"[{"url": "s3://a", "region": "x=y"}, {"url": "s3://b"}]"#;
    let cases = [
        ("gs://staging", json!({}), Some(("GCE_METADATA_HOST", "metadata.google.internal"))),
        ("gs://staging", json!({"GCE_METADATA_HOST": "own.example"}), Some(("GCE_METADATA_HOST", "own.example"))),
        ("s3://staging", json!({"KMR_BUCKETS": buckets}), Some(("KMR_BUCKETS", buckets))),
        ("abfss://staging@account.dfs.core.windows.net", json!({}), None),
        ("", json!({"AWS_REGION": "eu-west-1"}), None),
    ];
    for (root, env, expected) in cases {
        let pods = Pods::render(json!({"workloadIdentity": {"stagingRoot": root, "env": env}}), &[]);
        let for_jobs = expected.map(|(name, value)| format!("{name}={value}"));
        assert_eq!(pods.flag("--identity-env"), for_jobs.as_slice());
        let own = pods.operator["containers"][0]["env"].as_array().unwrap().iter();
        let own = own.map(|variable| (text(&variable["name"]), text(&variable["value"])));
        let own: Vec<_> = own.filter(|(name, _)| !["KMR_IMAGE", "KMR_LOG", "KMR_LOG_FORMAT"].contains(name)).collect();
        assert_eq!(own, expected.as_slice());
    }
}

#[test]
fn a_released_chart_names_the_released_image() {
    let version = env!("CARGO_PKG_VERSION");
    let dist = tempfile::tempdir().unwrap();
    let package = |version: &str| {
        let mut package = Command::new(repository().join(".github/package"));
        package
            .args(["chart", version])
            .env("DIST", dist.path())
            .env("IMAGE_REPOSITORY", "images.example/kmr")
            .try_run()
    };
    assert!(package("0.0.1").unwrap_err().contains("change them, or the tag"));
    package(version).unwrap();
    let rendered = Command::new("helm").arg("template").arg(dist.path().join(format!("kmr-{version}.tgz"))).run();
    assert!(rendered.contains(&format!("image: \"images.example/kmr:{version}\"")));
    assert!(rendered.contains("--image-arch=amd64") && rendered.contains("--image-arch=arm64"));
}
