//! What a store's refusal means. That depends on its status and code alone.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use crate::store::{Cloud, Credentials, ErrorKind};

/// A store's refusal of a request. Only the reply's status and code are kept, since the rest may quote a key or token.
#[derive(Debug, thiserror::Error)]
#[error("the store answered {}{}{code}", status.as_u16(), if code.is_empty() { "" } else { " " })]
pub struct Refusal {
    pub status: StatusCode,
    code: String,
    /// The object that was refused, if the request was for several.
    pub key: Option<String>,
    /// Who answered, if that is known.
    pub origin: Option<url::Origin>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct XmlError {
    code: String,
    key: Option<String>,
}

impl Refusal {
    pub fn of(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        // The reply to a HEAD has no body, so Azure also puts the code in a header.
        let in_header = headers.get("x-ms-error-code").and_then(|code| Some(code.to_str().ok()?.to_owned()));
        let in_body = || quick_xml::de::from_reader::<_, XmlError>(body).unwrap_or_default().code;
        Self::new(status, in_header.unwrap_or_else(in_body), None)
    }

    fn new(status: StatusCode, code: String, key: Option<String>) -> Self {
        let is_word = code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        Self { status, code: if is_word { code } else { String::new() }, key, origin: None }
    }

    /// For an error inside a reply of 200, which has no status of its own.
    fn inside_success(XmlError { code, key }: XmlError) -> Self {
        let status = match code.as_str() {
            "InternalError" | "SlowDown" | "ServiceUnavailable" | "RequestTimeout" | "OperationAborted" => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            "AccessDenied" => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, code, key)
    }

    /// Like `meaning`, for a refusal by the service that gives out keys. A 404 from there says nothing about an object.
    pub fn meaning_for_login(&self) -> (ErrorKind, String) {
        let may_pass = self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS;
        let answer = format!("the token service answered {} {}", self.status.as_u16(), self.code);
        let kind = if may_pass { ErrorKind::Unavailable } else { ErrorKind::Refused };
        (kind, format!("{}; check the login or the workload identity", answer.trim_end()))
    }

    /// The error's kind, and its cause and fix in words. `verb` is what the request did, such as `create` or `list`.
    pub fn meaning(&self, cloud: Cloud, verb: &str) -> (ErrorKind, String) {
        let with = |kind, advice: &str| (kind, format!("{self}; {advice}"));
        match (self.status.as_u16(), self.code.as_str()) {
            (_, "NoSuchBucket" | "ContainerNotFound") => {
                (ErrorKind::NoBucket, "the bucket does not exist; create it or fix the URL".into())
            }
            (404, _) | (_, "NoSuchUpload" | "BlobNotFound" | "InvalidBlockList") if verb != "list" => {
                (ErrorKind::NotFound, "it does not exist".into())
            }
            (304 | 409 | 412, _) if verb == "create" => (ErrorKind::AlreadyExists, "it exists".into()),
            (412, "" | "PreconditionFailed" | "ConditionNotMet") => (ErrorKind::Changed, "it has changed".into()),
            (_, "InvalidObjectState" | "BlobArchived" | "BlobBeingRehydrated") => {
                with(ErrorKind::Archived, "it is archived, so restore it and then rerun the job")
            }
            (_, "BlobOperationNotSupported" | "InvalidBlobType") => with(
                ErrorKind::Obstructed,
                "a file that Data Lake's own API wrote, as for Spark or Hadoop, cannot be replaced in place, \
                 so delete the old output first",
            ),
            (_, "InvalidBlobOrBlock") => with(
                ErrorKind::Obstructed,
                "another tool left an unfinished upload there, so write an empty blob of that name and delete it",
            ),
            (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") => {
                with(ErrorKind::Refused, "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            }
            (401 | 403, _) => with(ErrorKind::Refused, "give these keys access to it"),
            (507, _) => with(ErrorKind::Full, "free some space in the store"),
            (409, "" | "ConditionalRequestConflict" | "OperationAborted")
            | (408 | 429 | 500 | 502.., _)
            | (_, "RequestTimeout" | "IncompleteBody") => (ErrorKind::Unavailable, self.to_string()),
            (409 | 412, _) => with(ErrorKind::Refused, "check it for a lease, a lock or a retention rule"),
            (_, "InvalidRequest" | "InvalidArgument" | "MissingContentMD5") if cloud == Cloud::S3 => {
                with(ErrorKind::Refused, "check whether the bucket needs a checksum or encryption in storage.buckets")
            }
            _ => {
                let region = if cloud == Cloud::S3 { " and AWS_REGION" } else { "" };
                let address = Credentials::endpoint_variable(cloud);
                with(ErrorKind::Refused, &format!("check {address}{region}, or the bucket in storage.buckets"))
            }
        }
    }
}

/// Finds the error that S3 may put in a reply of 200 to a POST. If there is none, returns the reply without its object
/// names, because object_store takes any reply that mentions `SlowDown` or `InternalError` for a failure.
pub fn without_names(query: &str, body: Bytes) -> Result<Bytes, Refusal> {
    #[derive(Deserialize)]
    enum Reply {
        Error(XmlError),
        CompleteMultipartUploadResult {},
        DeleteResult {
            #[serde(rename = "$value", default)]
            objects: Vec<Deletion>,
        },
    }
    #[derive(Deserialize)]
    enum Deletion {
        Deleted {},
        Error(XmlError),
    }
    if !(query.starts_with("delete") || query.starts_with("uploadId=")) {
        return Ok(body);
    }
    match quick_xml::de::from_reader(&body[..]) {
        Ok(Reply::Error(error)) => Err(Refusal::inside_success(XmlError { key: None, ..error })),
        Ok(Reply::CompleteMultipartUploadResult {}) => {
            Ok("<CompleteMultipartUploadResult><ETag>-</ETag></CompleteMultipartUploadResult>".into())
        }
        Ok(Reply::DeleteResult { objects }) => {
            let refused = objects.into_iter().find_map(|deletion| match deletion {
                Deletion::Error(error) if error.code != "NoSuchKey" => Some(Refusal::inside_success(error)),
                _ => None,
            });
            refused.map_or(Ok("<DeleteResult><Deleted><Key>-</Key></Deleted></DeleteResult>".into()), Err)
        }
        // The connection may have broken after the status was sent.
        Err(_) => Err(Refusal::new(StatusCode::BAD_GATEWAY, "UnreadableReply".into(), None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_classed_by_its_status_and_code() {
        use ErrorKind::*;
        for (status, code, kind, word) in [
            (503, "SlowDown", Unavailable, "503 SlowDown"),
            (409, "ConditionalRequestConflict", Unavailable, "409"),
            (409, "LeaseIdMissing", Refused, "lease"),
            (409, "BlobOperationNotSupported", Obstructed, "delete the old output"),
            (400, "InvalidBlobOrBlock", Obstructed, "unfinished upload"),
            (403, "InvalidObjectState", Archived, "restore"),
            (409, "BlobArchived", Archived, "restore"),
            (403, "AccessDenied", Refused, "access"),
            (301, "PermanentRedirect", Refused, "AWS_REGION"),
            (412, "PreconditionFailed", Changed, "changed"),
        ] {
            let body = format!("<Error><Code>{code}</Code><Key>redirect/status code: 404/NoSuchBucket</Key></Error>");
            let refusal = Refusal::of(StatusCode::from_u16(status).unwrap(), &HeaderMap::new(), body.as_bytes());
            let (found, words) = refusal.meaning(Cloud::S3, "read");
            assert!(found == kind && words.contains(word), "{status} {code}: {found:?} {words}");
        }
    }

    #[test]
    fn an_error_inside_a_success_is_found_and_a_name_is_not_one() {
        let deleted = "<Deleted><Key>SlowDown</Key></Deleted>";
        let reply = without_names("delete", format!("<DeleteResult>{deleted}</DeleteResult>").into()).unwrap();
        assert!(!String::from_utf8_lossy(&reply).contains("SlowDown"));

        let locked = "<Error><Key>locked</Key><Code>AccessDenied</Code></Error>";
        let mixed = format!("<?xml version=\"1.0\"?>\n<DeleteResult>{deleted}{locked}{deleted}</DeleteResult>");
        let refusal = without_names("delete", mixed.into()).unwrap_err();
        assert_eq!(refusal.key.as_deref(), Some("locked"));
        assert_eq!(refusal.meaning(Cloud::S3, "read").0, ErrorKind::Refused);

        let late = without_names("uploadId=1", "  <Error><Code>InternalError</Code></Error>".into()).unwrap_err();
        assert_eq!(late.meaning(Cloud::S3, "read").0, ErrorKind::Unavailable);
    }
}
