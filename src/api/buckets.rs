//! Settings for single buckets.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BucketSpec {
    /// The bucket or container, such as `s3://logs`.
    #[schemars(length(max = 512), regex(pattern = r"^(s3[an]?|gs|az|abfss?|wasbs?)://[^/]+/?$|^\$\("))]
    pub url: String,
    /// For S3, the bucket's region. Default: AWS_REGION.
    #[schemars(length(max = 63), regex(pattern = r"^[-_A-Za-z0-9]+$"))]
    pub region: Option<String>,
    /// The store's address, such as `https://minio.storage:9000`. Google and Azure take it here only with `anonymous`, and otherwise from beside their keys.
    #[schemars(length(max = 512), regex(pattern = r"^https?://."))]
    pub endpoint: Option<String>,
    /// What the names of this bucket's own keys start with, in the Secret or the environment. With `PARTNER_`, they are PARTNER_AWS_ACCESS_KEY_ID and so on.
    #[schemars(length(max = 63), regex(pattern = r"^[A-Z][_A-Z0-9]*_$"))]
    pub keys_prefix: Option<String>,
    /// Whether the bucket is public, and is read with no keys.
    pub anonymous: Option<bool>,
    /// For S3, whether to accept the charges of a Requester Pays bucket.
    pub requester_pays: Option<bool>,
    /// For S3, the checksum to send with each write, as Object Lock demands: SHA256 or CRC64NVME.
    pub checksum: Option<Checksum>,
    /// For S3, the server-side encryption to ask for with each write: SSE-S3, SSE-KMS or DSSE-KMS.
    pub encryption: Option<Encryption>,
    /// For SSE-KMS and DSSE-KMS, the key's id, alias or ARN. Default: the key that AWS manages.
    #[schemars(length(max = 2048), regex(pattern = r"^[!-~]+$"))]
    pub kms_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Checksum {
    Sha256,
    Crc64Nvme,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING-KEBAB-CASE")]
pub enum Encryption {
    SseS3,
    SseKms,
    DsseKms,
}

impl BucketSpec {
    /// In the pods of a run, the job's settings as a JSON list.
    pub const POD_VARIABLE: &str = "KMR_JOB_BUCKETS";

    pub fn is_anonymous(&self) -> bool {
        self.anonymous == Some(true)
    }
}
