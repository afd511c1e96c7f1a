//! Tells which properties hold a password, token or key.

use std::sync::LazyLock;

use regex::Regex;

/// A word that ends in one of these names a secret wherever it stands.
const SECRET_ENDINGS: [&str; 12] = [
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "secret",
    "secrets",
    "credential",
    "credentials",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
];
/// These name a secret only as the last word, unlike in `pass.count` or `token.separator`.
const LAST_WORDS: [&str; 5] = ["pwd", "pass", "token", "authorization", "keypass"];
/// Before `key` or `token`, these tell a secret from the key of a record.
const QUALIFIERS: &str = "access account api app auth bearer client encryption hmac license master oauth oauth2 private \
                          refresh sas security service session shared signing ssh subscription";

pub fn is_secret(name: &str, value: &str) -> bool {
    let value = value.trim();
    let is_setting = ["", "true", "false"].contains(&&*value.to_lowercase()) || value.parse::<u8>().is_ok();
    !is_setting && (names_a_secret(name, value) || holds_a_secret(value))
}

fn names_a_secret(name: &str, value: &str) -> bool {
    let words = words(name);
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&&**word));
    let last = words.last().map_or("", String::as_str);
    let is_qualified = |[before, word]: &[String; 2]| {
        ["key", "token"].contains(&&**word) && QUALIFIERS.split_whitespace().any(|qualifier| qualifier == before)
    };
    words.iter().any(|word| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || LAST_WORDS.contains(&last)
        || words.array_windows().any(is_qualified)
        || has(&["fs"]) && has(&["key", "token", "sas"])
        || (last.ends_with("key") || last.ends_with("token") || has(&["token", "sas"])) && looks_generated(value)
}

/// The words of a property's name, in lower case. `ConnectionPassword` is two words.
fn words(name: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Z]*[a-z0-9]+|[A-Z][A-Z0-9]*").expect("the pattern is valid"));
    WORD.find_iter(name).map(|word| word.as_str().to_lowercase()).collect()
}

/// Whether `value` looks like a generated key, and not like a number, a date or the name of a column.
fn looks_generated(value: &str) -> bool {
    let consists_of = |others: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c));
    let is_name = consists_of("_.") && (value.len() < 16 || !value.contains(|c: char| c.is_ascii_digit()));
    value.len() >= 8 && value.contains(|c: char| c.is_ascii_alphabetic()) && consists_of("_.-+/=~") && !is_name
}

/// Whether a secret is inside `value`, as in a URL with a login or a signature, a JDBC string or Java's options.
fn holds_a_secret(value: &str) -> bool {
    static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)://[^/@\s:]*:[^@\s]+@|[?&](sig|[a-z-]*signature)=|PRIVATE KEY-----|\bbearer \S{16}")
            .expect("the pattern is valid")
    });
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([\w.-]+)(?:=|"\s*:\s*)["']?([^\s,;&"']+)"#).expect("the pattern is valid"));
    EMBEDDED.is_match(value) || ASSIGNMENT.captures_iter(value).any(|found| names_a_secret(&found[1], &found[2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_secret_pair(pair: &str) -> bool {
        pair.split_once('=').is_some_and(|(name, value)| is_secret(name, value))
    }

    #[test]
    fn secrets_are_told_by_their_name_or_their_value() {
        for pair in [
            "fs.azure.sas.data.acct.blob.core.windows.net=x",
            "fs.azure.account.key.acct.dfs.core.windows.net=x",
            "ssl.server.keystore.keypassword=x",
            "javax.jdo.option.ConnectionPassword=x",
            "spark.hadoop.fs.s3a.access.key=x",
            "google.cloud.auth.service.account.private.key=x",
            "my.APIKey=x",
            "DB_PWD=x",
            "vault.token=x",
            "maps.key=AIzaSyA-0123456789",
            "db.url=postgres://me:x@host/db",
            "db.url=jdbc:mysql://host/db?user=me&password=x",
            "model.url=https://acct.blob.core.windows.net/c?sv=1&sig=x",
            "mapreduce.map.java.opts=-Xmx1g -Dtrust.password=x",
            r#"login={"client_secret": "x"}"#,
        ] {
            assert!(is_secret_pair(pair), "{pair}");
        }
    }

    #[test]
    fn the_keys_and_tokens_of_records_are_no_secrets() {
        for pair in [
            "join.key=customer_id",
            "start.key=2024-01-01",
            r"token.pattern=\w+",
            "max.tokens=4096",
            "tokenizer=bert-base-uncased",
            "password.min.length=8",
            "pass=2",
            "mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
            "mapreduce.partition.keycomparator.options=-k2,2nr",
            "stream.map.input.ignoreKey=true",
            "fs.defaultFS=abfss://data@acct.dfs.core.windows.net",
            "table=s3://data/day=1/key=a",
        ] {
            assert!(!is_secret_pair(pair), "{pair}");
        }
    }
}
