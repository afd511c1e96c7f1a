//! The requests that kmr makes of services that cannot run here, and what it makes of their answers.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::Request,
    response::{IntoResponse, Response},
};
use http::{StatusCode, request::Parts};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::{Value, json};

use super::*;
use crate::{
    model::{Failure, OutputMode, Reason},
    store::{Patience, Store, output::check_writable},
};

/// A server on loopback that records the heads of its requests.
struct Server {
    port: u16,
    requests: Arc<Mutex<Vec<Parts>>>,
}

impl Server {
    async fn start<F: Future<Output = Response> + Send>(
        answer: impl Fn(Parts) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        crate::install_tls_provider();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        let handler = async move |request: Request| {
            let head = request.into_parts().0;
            requests.lock().unwrap().push(head.clone());
            answer(head).await
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        server
    }

    async fn refusing(status: u16, code: &'static str) -> Self {
        let reply = (StatusCode::from_u16(status).unwrap(), format!("<Error><Code>{code}</Code></Error>"));
        Self::start(move |_| std::future::ready(reply.clone().into_response())).await
    }

    /// Keys for all three clouds, with this server as their endpoint.
    fn credentials(&self, host: &str) -> Credentials {
        let url = format!("http://{host}:{}", self.port);
        let google =
            json!({"disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}).to_string();
        let endpoints = Cloud::ALL.map(|cloud| (Credentials::endpoint_variable(cloud), url.as_str()));
        let keys = [
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("GOOGLE_SERVICE_ACCOUNT_KEY", &google),
            ("AZURE_STORAGE_ACCOUNT", "lake"),
            ("AZURE_STORAGE_SAS_TOKEN", "?sv=1&sig=hunter2"),
        ];
        let data = endpoints.into_iter().chain(keys).map(|(key, value)| (key.into(), ByteString(value.into())));
        Credentials::from_secret(&Secret { data: Some(data.collect()), ..Secret::default() }).unwrap()
    }

    fn store(&self, buckets: Value) -> Store {
        let buckets: Vec<BucketSpec> = serde_json::from_value(buckets).unwrap();
        Store::for_cluster(self.credentials("127.0.0.1").with_buckets(&buckets), Patience::SHORT)
    }

    fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// The URL and headers of the last request, as text.
    fn last_request(&self) -> String {
        let head = self.requests.lock().unwrap().last().cloned().unwrap();
        let headers = head.headers.iter().map(|(name, value)| format!("\n{name}: {}", value.to_str().unwrap()));
        format!("{} {}{}", head.method, head.uri, headers.collect::<String>())
    }
}

fn at(url: &str) -> Location {
    url.parse().unwrap()
}

fn stored(body: &'static str) -> Response {
    ([("etag", "\"1\""), ("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")], body).into_response()
}

/// One name on each of `pages` pages.
fn page_of(head: &Parts, pages: usize) -> Response {
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let number = query.filter(|(name, _)| name == "continuation-token").map(|(_, token)| token.parse().unwrap()).next();
    let number: usize = number.unwrap_or(1);
    let more = if number < pages {
        format!("<NextContinuationToken>{}</NextContinuationToken>", number + 1)
    } else {
        "".into()
    };
    let entry = format!("<Key>out/{number}</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified>");
    format!("<ListBucketResult><Contents>{entry}</Contents>{more}</ListBucketResult>").into_response()
}

#[tokio::test]
async fn a_buckets_settings_reach_its_requests_and_no_others() {
    let server = Server::start(async |_| stored("")).await;
    let store = server.store(json!([
        {"url": "s3://strict", "region": "ap-south-1", "requesterPays": true, "checksum": "SHA256", "encryption": "SSE-KMS", "kmsKey": "alias/k"},
        {"url": "s3://open", "anonymous": true},
    ]));
    let settings = [
        "/ap-south-1/s3/",
        "x-amz-request-payer: requester",
        "x-amz-checksum-sha256",
        "x-amz-server-side-encryption: aws:kms",
        "x-amz-server-side-encryption-aws-kms-key-id: alias/k",
    ];
    for (bucket, is_strict) in [("strict", true), ("plain", false)] {
        store.put(&at(&format!("s3://{bucket}/key")), "text".into()).await.unwrap();
        let request = server.last_request();
        assert!(settings.iter().all(|setting| request.contains(setting) == is_strict), "{request}");
    }
    store.head(&at("s3://open/key")).await.unwrap();
    assert!(!server.last_request().contains("authorization"));
}

#[tokio::test]
async fn a_sas_token_opens_an_abfss_url_and_stays_out_of_errors() {
    let server = Server::refusing(403, "AuthenticationFailed").await;
    let target = at("abfss://files@lake.dfs.core.windows.net/a b");
    let store = server.store(json!([]));
    let read = store.head(&target).await.map(drop);
    assert!(server.last_request().starts_with("HEAD /files/a%20b?sv=1&sig=hunter2"), "{}", server.last_request());
    let written = store.put_part(UploadRef { target: &target, id: "id" }, 0, 0, "text".into()).await.map(drop);
    assert!(server.last_request().contains("&sv=1&sig=hunter2"));
    assert!([read, written].iter().all(|outcome| !outcome.clone().unwrap_err().message.contains("hunter2")));
}

#[tokio::test]
async fn what_retrying_cannot_mend_fails_the_task_at_once() {
    for (url, status, code, word) in [
        ("az://c/part", 409, "BlobOperationNotSupported", "delete the old output"),
        ("az://c/part", 400, "InvalidBlobOrBlock", "unfinished upload"),
        ("s3://b/old", 403, "InvalidObjectState", "restore"),
    ] {
        let server = Server::refusing(status, code).await;
        let store = server.store(json!([]));
        let error = match at(url) {
            input if input.cloud() == Some(Cloud::S3) => store.read(&input, 0..1, None).await.unwrap_err(),
            target => store.put_part(UploadRef { target: &target, id: "id" }, 0, 0, "text".into()).await.unwrap_err(),
        };
        let failure = Failure::from(error);
        assert!(failure.reason.is_permanent() && failure.message.contains(word), "{failure:?}");
        assert_eq!(server.count(), 1);
    }
}

#[tokio::test]
async fn google_is_asked_for_the_stored_bytes_of_an_object_that_it_would_unpack() {
    let server =
        Server::start(async |head: Parts| match head.headers.get("accept-encoding").is_some_and(|it| it == "gzip") {
            true => (
                StatusCode::PARTIAL_CONTENT,
                [("content-range", "bytes 0-5/6"), ("content-encoding", "gzip")],
                stored("packed"),
            )
                .into_response(),
            false => stored("unpacked, and longer"),
        })
        .await;
    assert_eq!(server.store(json!([])).read(&at("gs://b/log"), 0..6, None).await.unwrap(), "packed");
}

#[tokio::test]
async fn googles_token_comes_from_the_named_metadata_host() {
    let server = Server::start(async |_| r#"{"access_token": "token"}"#.into_response()).await;
    let transport = transport::Transport::shared(None, false).unwrap();
    let provider = login::google_metadata(&format!("127.0.0.1:{}", server.port), transport);
    for _ in 0..2 {
        assert_eq!(provider.get_credential().await.unwrap().bearer, "token");
    }
    assert!(server.count() == 1 && server.last_request().contains("metadata-flavor: Google"));
}

#[tokio::test]
async fn a_token_service_that_finds_nothing_does_not_mean_that_the_object_is_missing() {
    let token_service = Server::refusing(404, "").await;
    let store = Server::start(async |_| stored("")).await;
    let mut access = store.credentials("127.0.0.1").access(&at("gs://b")).unwrap();
    access.login = crate::store::credentials::Login::GoogleMetadata(format!("127.0.0.1:{}", token_service.port));
    let bucket = Bucket::open("b", access, &AddressPolicy::Any).unwrap();
    let error = bucket.objects().get_opts(&"key".into(), GetOptions::default()).await.unwrap_err();
    assert_eq!(bucket.explain("read", &at("gs://b/key"), &error).kind, ErrorKind::Refused);
}

#[tokio::test]
async fn a_listing_goes_on_from_the_page_that_failed() {
    let seen = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
    let server = Server::start(move |head: Parts| {
        let is_first_try = seen.lock().unwrap().insert(head.uri.to_string());
        std::future::ready(if is_first_try {
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        } else {
            page_of(&head, 5)
        })
    })
    .await;
    assert_eq!(server.store(json!([])).list(&at("s3://b/out")).await.unwrap().objects.len(), 5);
    assert_eq!(server.count(), 10);
}

#[tokio::test]
async fn one_page_shows_that_an_output_exists() {
    let answer = |head: Parts| {
        if head.uri.path() == "/b" { page_of(&head, usize::MAX) } else { StatusCode::NOT_FOUND.into_response() }
    };
    let server = Server::start(move |head| std::future::ready(answer(head))).await;
    let failure =
        check_writable(&server.store(json!([])), &at("s3://b/out"), OutputMode::ErrorIfExists).await.unwrap_err();
    assert_eq!(failure.reason, Reason::OutputExists);
    assert!(server.count() <= 3);
}

#[tokio::test]
async fn the_operator_holds_no_long_listing_and_pages_through_what_it_must_read() {
    let server = Server::start(async |head: Parts| {
        if head.method == http::Method::POST {
            return StatusCode::FORBIDDEN.into_response();
        }
        let query = head.uri.query().unwrap_or_default();
        let page = query.split('&').find_map(|it| it.strip_prefix("continuation-token=")?.parse().ok()).unwrap_or(0);
        let entry = |number: usize| {
            let key = format!("<Key>out/{}</Key>", page * 1000 + number);
            format!("<Contents>{key}<Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>")
        };
        let next = (page < 59).then(|| format!("<NextContinuationToken>{}</NextContinuationToken>", page + 1));
        let entries = String::from_iter((0..1000).map(entry).chain(next));
        format!("<ListBucketResult>{entries}</ListBucketResult>").into_response()
    })
    .await;
    let store = server.store(json!([])).serving("with-many-files");
    let folder = at("s3://b/out");
    store.delete_folder(&folder).await.unwrap_err();
    assert_eq!(server.count(), 2, "it starts to delete after one page");
    assert_eq!(store.list(&folder).await.map(drop).unwrap_err().kind, ErrorKind::TooLarge);
    assert_eq!(store.last_number(&folder).await.unwrap(), Some(59_999));
}

#[tokio::test]
async fn a_reply_that_never_ends_is_cut_off() {
    let endless = || axum::body::Body::from_stream(stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 1 << 20])));
    let server = Server::start(move |_| std::future::ready(endless().into_response())).await;
    assert_eq!(server.store(json!([])).list(&at("s3://b/out")).await.unwrap_err().kind, ErrorKind::TooLarge);
}

#[tokio::test]
async fn the_operator_refuses_a_name_that_resolves_to_loopback_unless_it_is_listed() {
    let server = Server::start(async |_| stored("")).await;
    let operator = |allowed: &[url::Url]| {
        Store::for_operator(server.credentials("localhost"), AddressPolicy::Allowed(allowed.into()))
    };
    let error = operator(&[]).head(&at("s3://b/key")).await.unwrap_err();
    assert!(error.kind == ErrorKind::Refused && error.message.contains("allowedEndpoints"), "{error}");
    assert_eq!(server.count(), 0);
    let listed = format!("http://localhost:{}", server.port).parse().unwrap();
    assert!(operator(&[listed]).exists(&at("s3://b/key")).await.unwrap());
}

#[tokio::test]
async fn an_empty_object_with_a_folders_name_only_marks_it() {
    let server = Server::start(async |head: Parts| match head.uri.path() {
        "/b/out" | "/b/_SUCCESS" => stored(""),
        "/b" if head.uri.query().unwrap().contains("prefix=out%2F") => page_of(&head, 1),
        "/b" => "<ListBucketResult/>".into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    })
    .await;
    let store = server.store(json!([]));
    check_writable(&store, &at("s3://b/out"), OutputMode::Overwrite).await.unwrap();

    let input = json!({"paths": ["s3://b/out"], "waitForSuccess": true});
    let spec = json!({"input": input, "map": {"builtin": "words"}, "output": {"path": "s3://b/next"}});
    let plan = crate::plan::compile(&serde_json::from_value(spec).unwrap()).unwrap();
    let files = crate::store::listing::list_input(&store, plan.file_sets().next().unwrap(), &[]).await.unwrap();
    assert_eq!(Vec::from_iter(files.iter().map(|file| file.location.key())), ["out/1"]);
    let staging = crate::store::staging::Staging { store, folder: at("s3://b/_kmr/namespace/job/run") };
    let awaited = crate::admission::waiting::awaited(&staging, &plan).await.unwrap();
    assert_eq!(awaited.unwrap(), "s3://b/out/_SUCCESS is not there yet");
}
