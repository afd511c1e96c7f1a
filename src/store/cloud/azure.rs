//! Pending uploads in Azure, which has only a blob's uncommitted blocks.
//!
//! An upload's id is the start of its blocks' ids. Committing one upload drops the blocks of all others to that blob,
//! and there is no other way to abort one. object_store can neither list blocks nor set metadata at the commit.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{Method, header::CONTENT_LENGTH};
use object_store::azure::{AzureAuthorizer, MicrosoftAzure};
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;

use super::{AnyError, OWNER, UNRESERVED, bucket::Bucket, encoded_path};
use crate::{
    model::random_hex,
    store::{ErrorKind, Location, Result, StoreError, UploadRef},
};

const ID_BYTES: usize = 12;

pub struct Blobs<'a>(pub &'a Bucket, pub &'a MicrosoftAzure);

pub fn new_upload() -> String {
    random_hex::<ID_BYTES>()
}

impl Blobs<'_> {
    async fn call(
        &self,
        method: Method,
        at: &Location,
        query: &str,
        owner: Option<&str>,
        body: Bytes,
    ) -> Result<Bytes> {
        let Self(bucket, client) = self;
        let verb = if method == Method::GET { "read" } else { "write" };
        let url = format!("{}/{}{query}", bucket.endpoint(), encoded_path(at));
        let exchange = async {
            let mut request = http::Request::builder().method(method).uri(url).header(CONTENT_LENGTH, body.len());
            if let Some(owner) = owner {
                request = request.header(format!("x-ms-meta-{OWNER}"), owner);
            }
            let mut request = request.body(body.into())?;
            let credential = client.credentials().get_credential().await?;
            AzureAuthorizer::new(&credential, &bucket.access.account).try_authorize(&mut request)?;
            Ok::<_, AnyError>(bucket.transport.exchange(request).await?.into_body())
        };
        exchange.await.map_err(|error| bucket.explain(verb, at, &*error))
    }

    /// A block cannot be empty, so an empty file gets one that marks the upload and is never committed.
    pub async fn put_part(&self, upload: UploadRef<'_>, index: usize, bytes: Bytes) -> Result<String> {
        let id = BASE64_STANDARD.encode(format!("{}{index:08}", upload.id));
        let is_marker = bytes.is_empty();
        let query = format!("?comp=block&blockid={}", utf8_percent_encode(&id, UNRESERVED));
        self.call(Method::PUT, upload.target, &query, None, if is_marker { "-".into() } else { bytes }).await?;
        Ok(if is_marker { String::new() } else { id })
    }

    pub async fn complete(&self, upload: UploadRef<'_>, parts: &[String], owner: &str) -> Result<()> {
        if parts.is_empty() && !self.pending(upload.target).await?.iter().any(|id| id == upload.id) {
            return Err(StoreError::new(ErrorKind::NotFound, format!("the upload to {} is gone", upload.target)));
        }
        let blocks: String = parts.iter().map(|id| format!("<Uncommitted>{id}</Uncommitted>")).collect();
        let list = format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{blocks}</BlockList>"#);
        self.call(Method::PUT, upload.target, "?comp=blocklist", Some(owner), list.into()).await.map(drop)
    }

    pub async fn pending(&self, target: &Location) -> Result<Vec<String>> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase", default)]
        struct List {
            uncommitted_blocks: Blocks,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase", default)]
        struct Blocks {
            block: Vec<Block>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Block {
            name: String,
        }
        let query = "?comp=blocklist&blocklisttype=uncommitted";
        let list: List = match self.call(Method::GET, target, query, None, Bytes::new()).await {
            Err(error) if error.kind == ErrorKind::NotFound => List::default(),
            body => quick_xml::de::from_reader(&body?[..])
                .map_err(|error| StoreError::new(ErrorKind::Unavailable, format!("cannot read {target}: {error}")))?,
        };
        let upload_of = |block: &Block| {
            Some(str::from_utf8(BASE64_STANDARD.decode(&block.name).ok()?.get(..2 * ID_BYTES)?).ok()?.to_owned())
        };
        Ok(list
            .uncommitted_blocks
            .block
            .iter()
            .filter_map(upload_of)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    /// Deletes one blob, since accounts with a hierarchical namespace take no batch requests.
    pub async fn delete(&self, at: &Location) -> Result<()> {
        match self.call(Method::DELETE, at, "", None, Bytes::new()).await {
            Err(error) if error.kind != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}
