//! The files that a job's programs find beside them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "[has(self.content), has(self.binaryContent), has(self.url), has(self.configMap), has(self.stage)].exists_one(given, given)",
        "message": "set exactly one of content, binaryContent, url, configMap and stage",
    },
    {
        "rule": "has(self.name) || has(self.url) || has(self.configMap)",
        "message": "inline content needs a name, and so does a stage's result",
    },
    {
        "rule": "!has(self.configMap) || !has(self.name)",
        "message": "the files of a configMap are named by its keys; remove name",
    },
]))]
pub struct FileSpec {
    /// The name in the working directory, without `/`. Default: the last part of `url`.
    #[schemars(length(max = 255), regex(pattern = r"^([^/.]|\.[^/.]|\.\.[^/])[^/]*$"))]
    pub name: Option<String>,
    /// The file's text.
    pub content: Option<String>,
    /// The file's bytes, in base64.
    pub binary_content: Option<String>,
    /// An object to copy, of at most 16Gi.
    #[schemars(regex(pattern = r"^(s3[an]?|gs|az|abfss?|wasbs?)://([^/]+/.|\$\()|^\$\("))]
    pub url: Option<String>,
    /// A ConfigMap in the job's namespace. Each key becomes a file.
    pub config_map: Option<Reference>,
    /// A stage whose result becomes this file, as lines of text. Each worker fetches all of it, so it should be small.
    #[schemars(length(max = 40))]
    pub stage: Option<String>,
    /// Whether this is a zip or tar archive, which may be compressed, to unpack into a folder called `name`.
    pub extract: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// Its name, in the job's namespace.
    #[schemars(length(max = 253), regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub name: String,
}

impl FileSpec {
    /// `None` for a ConfigMap, whose keys name its files.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref().or_else(|| self.url.as_deref()?.trim_end_matches('/').rsplit('/').next())
    }
}
