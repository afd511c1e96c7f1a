//! A stand-in for S3, on a loopback port, that starts with the bucket as it was recorded.
//!
//! No real server could be given the recorded uploads' ids. `e2e/upgrade` ends the same runs on MinIO.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::{Path, Query, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::any,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use regex::Regex;
use serde_json::{Value, json};

use super::recorded;

type Parameters = BTreeMap<String, String>;
const OWNER: &str = "x-amz-meta-kmrattempt";

#[derive(Clone)]
pub struct Object {
    pub bytes: Bytes,
    etag: String,
    owner: Option<String>,
}

pub struct Upload {
    pub key: String,
    owner: Option<String>,
    parts: BTreeMap<u32, Object>,
}

#[derive(Default)]
pub struct Contents {
    pub objects: BTreeMap<String, Object>,
    /// By their ids.
    pub uploads: BTreeMap<String, Upload>,
}

pub struct Bucket {
    pub contents: Arc<Mutex<Contents>>,
    /// The storage Secret that opens it.
    pub secret: Value,
}

impl Bucket {
    /// It serves for as long as the caller's runtime runs.
    pub async fn start() -> Self {
        let contents = Arc::new(Mutex::new(Contents::recorded()));
        let router = Router::new().route("/data", any(serve_bucket)).route("/data/", any(serve_bucket));
        let router = router.route("/data/{*key}", any(serve_object)).with_state(contents.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        let data = json!({
            "AWS_ENDPOINT_URL": BASE64_STANDARD.encode(endpoint),
            "AWS_ACCESS_KEY_ID": BASE64_STANDARD.encode("test-key-id"),
            "AWS_SECRET_ACCESS_KEY": BASE64_STANDARD.encode("test-secret-key"),
        });
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "kmr-storage"}, "data": data});
        Self { contents, secret }
    }
}

impl Object {
    fn new(bytes: Bytes, owner: Option<String>) -> Self {
        Self { bytes, etag: format!("\"{:032x}\"", fastrand::u128(..)), owner }
    }
}

impl Contents {
    fn recorded() -> Self {
        let mut contents = Self::default();
        let facts = recorded::json("objects.json");
        for (key, bytes) in recorded::files_in(&recorded::path("bucket")) {
            let etag = format!("\"{}\"", facts[&key]["etag"].as_str().unwrap());
            let owner = facts[&key]["metadata"]["X-Amz-Meta-Kmrattempt"].as_str().map(str::to_owned);
            contents.objects.insert(key, Object { bytes: bytes.into(), etag, owner });
        }
        for job in recorded::list("jobs.json").iter().filter(|job| job["status"]["cleanedUp"] != true) {
            contents.restore_uploads(job);
        }
        contents
    }

    /// S3 does not give out a pending upload's bytes, so they are those that the release went on to publish.
    fn restore_uploads(&mut self, job: &Value) {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let output = text(&job["spec"]["output"]["path"]).replace("s3://data/", "");
        for attempt in self.attempts(&text(&job["status"]["staging"])) {
            for file in attempt["end"]["succeeded"]["files"].as_array().into_iter().flatten() {
                let key = format!("{output}/{}", text(&file["name"]));
                let owner = Some(format!("{}/{}", text(&job["status"]["run"]), text(&file["attempt"])));
                if self.objects.get(&key).is_none_or(|published| published.owner != owner) {
                    let bytes = std::fs::read(recorded::path(&key.replacen("out/", "ended/", 1))).unwrap().into();
                    let part = Object { bytes, etag: text(&file["parts"][0]), owner: None };
                    self.uploads.insert(text(&file["upload"]), Upload { key, owner, parts: [(1, part)].into() });
                }
            }
        }
    }

    /// The objects in the folder at `url`, by their paths below it.
    pub fn below(&self, url: &str) -> BTreeMap<String, Vec<u8>> {
        let folder = format!("{}/", url.trim_start_matches("s3://data/").trim_end_matches('/'));
        let inside = self.objects.iter().filter_map(|(key, object)| Some((key.strip_prefix(&folder)?, object)));
        inside.map(|(name, object)| (name.to_owned(), object.bytes.to_vec())).collect()
    }

    /// The attempts in the journal of the run whose folder is at `staging`, in no particular order.
    pub fn attempts(&self, staging: &str) -> Vec<Value> {
        let entries = self.below(&format!("{}/journal", staging.trim_end_matches('/'))).into_values();
        let entries = entries.map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
        let events = entries.flat_map(|entry| entry["events"].as_array().unwrap().clone());
        events.filter_map(|event| event.get("attempt").cloned()).collect()
    }

    fn list(&self, parameters: &Parameters) -> String {
        let given = |name: &str| parameters.get(name).map_or("", String::as_str);
        let prefix = given("prefix");
        let mut entries = String::new();
        let mut folders = BTreeSet::new();
        let wanted = |key: &str| key.starts_with(prefix) && key > given("start-after");
        for (key, Object { bytes, etag, .. }) in self.objects.iter().filter(|(key, _)| wanted(key)) {
            match key[prefix.len()..].split_once('/').filter(|_| given("delimiter") == "/") {
                Some((name, _)) => {
                    folders.insert(format!("<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"));
                }
                None => {
                    entries += &format!(
                        "<Contents><Key>{key}</Key><Size>{}</Size><ETag>{etag}</ETag>\
                         <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>",
                        bytes.len()
                    );
                }
            }
        }
        entries.extend(folders);
        format!("<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>")
    }

    fn list_uploads(&self, prefix: &str) -> String {
        let uploads = self.uploads.iter().filter(|(_, upload)| upload.key.starts_with(prefix));
        let entries =
            uploads.map(|(id, upload)| format!("<Upload><Key>{}</Key><UploadId>{id}</UploadId></Upload>", upload.key));
        format!("<ListMultipartUploadsResult>{}</ListMultipartUploadsResult>", entries.collect::<String>())
    }

    fn delete_many(&mut self, request: &str) -> String {
        let mut entries = String::new();
        for found in Regex::new("<Key>(.*?)</Key>").unwrap().captures_iter(request) {
            self.objects.remove(&found[1]);
            entries += &format!("<Deleted><Key>{}</Key></Deleted>", &found[1]);
        }
        format!("<DeleteResult>{entries}</DeleteResult>")
    }

    fn continue_upload(&mut self, method: Method, parameters: &Parameters, body: Bytes) -> Response {
        let id = &parameters["uploadId"];
        let Some(upload) = self.uploads.get_mut(id) else { return error(StatusCode::NOT_FOUND, "NoSuchUpload") };
        let response = match method {
            Method::PUT => {
                let part = Object::new(body, None);
                upload.parts.insert(parameters["partNumber"].parse().unwrap(), part.clone());
                return [(header::ETAG, part.etag)].into_response();
            }
            Method::POST => {
                let request = String::from_utf8_lossy(&body);
                if !upload.parts.values().all(|part| request.contains(part.etag.trim_matches('"'))) {
                    return error(StatusCode::BAD_REQUEST, "InvalidPart");
                }
                let bytes = upload.parts.values().flat_map(|part| part.bytes.clone()).collect();
                let object = Object::new(bytes, upload.owner.clone());
                let etag = format!("<ETag>{}</ETag>", object.etag);
                self.objects.insert(upload.key.clone(), object);
                format!("<CompleteMultipartUploadResult>{etag}</CompleteMultipartUploadResult>").into_response()
            }
            Method::DELETE => StatusCode::NO_CONTENT.into_response(),
            _ => return error(StatusCode::NOT_IMPLEMENTED, "NotImplemented"),
        };
        self.uploads.remove(id);
        response
    }
}

fn error(status: StatusCode, code: &str) -> Response {
    (status, format!("<Error><Code>{code}</Code></Error>")).into_response()
}

async fn serve_bucket(
    State(contents): State<Arc<Mutex<Contents>>>,
    Query(parameters): Query<Parameters>,
    body: String,
) -> Response {
    let mut contents = contents.lock().unwrap();
    match ["list-type", "uploads", "delete"].into_iter().find(|name| parameters.contains_key(*name)) {
        Some("list-type") => contents.list(&parameters).into_response(),
        Some("uploads") => contents.list_uploads(&parameters["prefix"]).into_response(),
        Some(_) => contents.delete_many(&body).into_response(),
        None => error(StatusCode::NOT_IMPLEMENTED, "NotImplemented"),
    }
}

async fn serve_object(
    State(contents): State<Arc<Mutex<Contents>>>,
    Path(key): Path<String>,
    Query(parameters): Query<Parameters>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut contents = contents.lock().unwrap();
    let owner = headers.get(OWNER).map(|owner| owner.to_str().unwrap().to_owned());
    match method {
        _ if parameters.contains_key("uploadId") => contents.continue_upload(method, &parameters, body),
        Method::POST => {
            let id = fastrand::u64(..).to_string();
            contents.uploads.insert(id.clone(), Upload { key, owner, parts: BTreeMap::new() });
            format!("<InitiateMultipartUploadResult><UploadId>{id}</UploadId></InitiateMultipartUploadResult>")
                .into_response()
        }
        Method::PUT if headers.contains_key(header::IF_NONE_MATCH) && contents.objects.contains_key(&key) => {
            error(StatusCode::PRECONDITION_FAILED, "PreconditionFailed")
        }
        Method::PUT => {
            let object = Object::new(body, owner);
            contents.objects.insert(key, object.clone());
            [(header::ETAG, object.etag)].into_response()
        }
        Method::DELETE => {
            contents.objects.remove(&key);
            StatusCode::NO_CONTENT.into_response()
        }
        _ => match contents.objects.get(&key) {
            Some(object) => read(object, &headers),
            None => error(StatusCode::NOT_FOUND, "NoSuchKey"),
        },
    }
}

fn read(Object { bytes, etag, owner }: &Object, request: &HeaderMap) -> Response {
    if request.get(header::IF_MATCH).is_some_and(|wanted| wanted != etag) {
        return error(StatusCode::PRECONDITION_FAILED, "PreconditionFailed");
    }
    let mut headers = HeaderMap::new();
    headers.insert(header::ETAG, etag.parse().unwrap());
    headers.insert(header::LAST_MODIFIED, "Thu, 01 Jan 2026 00:00:00 GMT".parse().unwrap());
    if let Some(owner) = owner {
        headers.insert(OWNER, owner.parse().unwrap());
    }
    let Some(range) = request.get(header::RANGE) else { return (headers, bytes.clone()).into_response() };
    let (first, last) = range.to_str().unwrap().trim_start_matches("bytes=").split_once('-').unwrap();
    let first: usize = first.parse().unwrap();
    if first >= bytes.len() {
        return error(StatusCode::RANGE_NOT_SATISFIABLE, "InvalidRange");
    }
    let last = last.parse().unwrap_or(usize::MAX).min(bytes.len() - 1);
    headers.insert(header::CONTENT_RANGE, format!("bytes {first}-{last}/{}", bytes.len()).parse().unwrap());
    (StatusCode::PARTIAL_CONTENT, headers, bytes.slice(first..=last)).into_response()
}
