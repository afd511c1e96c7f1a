//! The shipped examples, on a copy of their folder.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use super::{dedent, rows, run_manifest, text};
use crate::folder::{Folder, Outcome};

fn examples() -> Folder {
    let folder = Folder::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests/examples/python")).unwrap() {
        let entry = entry.unwrap();
        if entry.path().is_file() {
            fs::copy(entry.path(), folder.path(entry.file_name())).unwrap();
        }
    }
    folder
}

#[test]
fn wordcount_counts_each_word() {
    let folder = examples();
    run_manifest(&folder, "wordcount.yaml", 2).succeeds();
    let book = folder.read("orchard.txt").to_lowercase();
    let mut counts = BTreeMap::<&str, u32>::new();
    for word in book.split_whitespace() {
        *counts.entry(word).or_default() += 1;
    }
    let expected = String::from_iter(counts.iter().map(|(word, count)| format!("{word}\t{count}\n")));
    assert_eq!(text(&folder, "out/wordcount"), expected);
}

/// Runs the example, and returns the rows that it kept in the order of their ids.
fn deduplicated(folder: &Folder) -> Vec<Value> {
    run_manifest(folder, "dedup.yaml", 2).succeeds();
    let mut kept = rows(&text(folder, "out/dedup"));
    kept.sort_by_key(|row| row["id"].to_string());
    kept
}

#[test]
fn dedup_keeps_one_of_each_text_in_its_sample() {
    let kept = deduplicated(&examples());
    assert_eq!(Vec::from_iter(kept.iter().map(|row| &row["id"])), ["bees", "boat", "bread", "comet", "ferry-footer"]);
}

#[test]
fn dedup_follows_chains_of_similar_texts_and_keeps_the_longest() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut corpus = Vec::new();
    let mut expected = Vec::<Value>::new();
    for (family, members) in [1_usize, 1, 2, 3, 5, 60].into_iter().enumerate() {
        // Each text is a window that has moved on and grown a little. The ends of the long chain share no word.
        let words = Vec::from_iter((0..400).map(|_| format!("{:08x}", random.u32(..))));
        for member in 0..members {
            let window = words[2 * member..3 * member + 110].join(" ");
            corpus.push(json!({"id": format!("{family}-{member}"), "text": window, "tags": [family]}));
        }
        expected.extend(corpus.last().cloned());
    }
    let distinct = corpus.len();
    corpus.extend_from_within(..10);
    random.shuffle(&mut corpus);
    let folder = examples();
    folder.write("corpus.jsonl", String::from_iter(corpus.iter().map(|row| format!("{row}\n"))));
    assert_eq!(deduplicated(&folder), expected);

    let success: Value = serde_json::from_str(&folder.read("out/dedup/_SUCCESS")).unwrap();
    assert_eq!(success["counters"]["Dedup"]["ExactDuplicates"], 10);
    assert_eq!(success["counters"]["Dedup"]["NearDuplicates"], distinct - expected.len());
}

#[test]
fn dedup_keeps_all_of_a_corpus_with_no_duplicates() {
    let corpus = [json!({"id": 1, "text": ""}), json!({"id": 2, "text": "two words"})];
    let folder = examples();
    folder.write("corpus.jsonl", format!("{}\n{}\n", corpus[0], corpus[1]));
    assert_eq!(deduplicated(&folder), corpus);
}

/// A word's token is its length.
const TOKENIZERS: &str = "
    from types import SimpleNamespace

    class Tokenizer:
        @staticmethod
        def from_file(path):
            assert path.endswith('/tokenizer.json')
            return Tokenizer()

        def enable_truncation(self, length):
            self.limit = length

        def enable_padding(self):
            self.padding = [99]

        def encode_batch(self, texts):
            tokens = [[len(word) for word in text.split()][: self.limit] for text in texts]
            width = max(map(len, tokens))
            return [
                SimpleNamespace(
                    ids=ids + self.padding * (width - len(ids)),
                    attention_mask=[1] * len(ids) + [0] * (width - len(ids)),
                    type_ids=[0] * width,
                )
                for ids in tokens
            ]
";

/// A token's vector is the token and the number in the model's file. `Array` has what the example uses of NumPy.
const ONNXRUNTIME: &str = "
    from types import SimpleNamespace as SessionOptions

    class Array(list):
        def __getitem__(self, span):
            return Array(super().__getitem__(span))

        def mean(self, axis):
            return Array(sum(column) / len(self) for column in zip(*self))

        def __matmul__(self, other):
            return sum(a * b for a, b in zip(self, other))

        def __truediv__(self, divisor):
            return Array(item / divisor for item in self)

    class InferenceSession:
        def __init__(self, path, options):
            self.weight = float(open(path).read())

        def run(self, outputs, inputs):
            assert sorted(inputs) == ['attention_mask', 'input_ids', 'token_type_ids']
            return [[Array([token, self.weight] for token in ids) for ids in inputs['input_ids']]]
";

const HUGGINGFACE_HUB: &str = "
    import os

    def hf_hub_download(model, name):
        return os.path.join(os.environ['HUB'], model, name)
";

#[test]
fn embed_gives_each_row_the_scaled_mean_of_its_tokens_with_a_stand_in_for_the_model() {
    let folder = examples();
    let mut job: Value = serde_yaml::from_str(&folder.read("embed.yaml")).unwrap();
    let packages = job["spec"].as_object_mut().unwrap().remove("packages").unwrap().to_string();
    for (name, code) in [("tokenizers", TOKENIZERS), ("onnxruntime", ONNXRUNTIME), ("huggingface_hub", HUGGINGFACE_HUB)]
    {
        assert!(packages.contains(&format!("{name}==")), "{name} is not pinned");
        let file = json!({"name": format!("{name}.py"), "content": dedent(code)});
        job["spec"]["files"].as_array_mut().unwrap().push(file);
    }
    job["spec"]["map"]["env"] = json!([{"name": "HUB", "value": folder.path("hub")}]);
    folder.write("embed.yaml", job.to_string());
    folder.write("hub/Xenova/all-MiniLM-L6-v2/onnx/model.onnx", "4").write("copy/onnx/model.onnx", "-7");

    let corpus = rows(&folder.read("corpus.jsonl"));
    let own_copy = format!("model={}", folder.path("copy").display());
    for (options, weight) in [(&[][..], 4.0), (&["--set", own_copy.as_str()], -7.0)] {
        run_manifest(&folder, "embed.yaml", 2).args(options).succeeds();
        let found = rows(&text(&folder, "out/embed"));
        assert_eq!(found.len(), corpus.len());
        for (row, document) in found.iter().zip(&corpus) {
            let lengths = Vec::from_iter(document["text"].as_str().unwrap().split_whitespace().map(str::len));
            let mean = lengths.iter().sum::<usize>() as f64 / lengths.len() as f64;
            let [x, y]: [f64; 2] = serde_json::from_value(row["embedding"].clone()).unwrap();
            assert_eq!(row["id"], document["id"]);
            assert!((x - mean / mean.hypot(weight)).hypot(y - weight / mean.hypot(weight)) < 1e-9, "{row}");
        }
    }
}
