//! `ListMultipartUploads`, which object_store lacks.

use object_store::{
    aws::{AmazonS3, AwsAuthorizer},
    client::HttpRequestBody,
};
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;

use super::{
    UNRESERVED,
    bucket::{AnyError, Bucket},
};
use crate::store::Location;

#[derive(Deserialize)]
struct Uploads {
    #[serde(rename = "Upload", default)]
    uploads: Vec<Upload>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    key: String,
    upload_id: String,
}

/// `None` if the store will not say.
pub async fn pending(bucket: &Bucket, client: &AmazonS3, target: &Location) -> Result<Option<Vec<String>>, AnyError> {
    let (name, prefix) = (target.bucket().unwrap_or_default(), utf8_percent_encode(target.key(), UNRESERVED));
    let url = format!("{}/{name}?prefix={prefix}&uploads=", bucket.endpoint);
    let mut request = http::Request::get(url).body(HttpRequestBody::empty())?;
    let credential = client.credentials().get_credential().await.map_err(|_| "no credentials were given out")?;
    AwsAuthorizer::new(&credential, "s3", bucket.credentials.region()).try_authorize(&mut request, None)?;
    let (status, body) = bucket.send(request).await?;
    match status.as_u16() {
        200 => {
            let Uploads { uploads } = quick_xml::de::from_reader(&body[..])?;
            Ok(Some(uploads.into_iter().filter(|found| found.key == target.key()).map(|u| u.upload_id).collect()))
        }
        408 | 429 | 500 | 502.. => Err(status.to_string().into()),
        _ => Ok(None),
    }
}
