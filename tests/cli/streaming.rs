//! `kmr streaming`, beyond the recorded jobs.

use std::{io::Write, process::Command};

use crate::folder::{Folder, Outcome};

fn streaming(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = folder.kmr();
    command.args(["streaming", "--local", "-input", "in", "-output", "out"]).args(arguments);
    command
}

fn tar_of(entries: &[(&str, Option<&str>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, link) in entries {
        let mut header = tar::Header::new_gnu();
        // Not `set_path`, which would refuse the names that these tests are about.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(if link.is_some() { tar::EntryType::Symlink } else { tar::EntryType::Regular });
        link.inspect(|target| header.set_link_name(target).unwrap());
        header.set_size(0);
        header.set_mode(0o644);
        header.set_cksum();
        archive.append(&header, &[][..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip_of(name: &str, content: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(content.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_dry_run_prints_a_manifest_that_gives_the_same_output() {
    let folder = Folder::new();
    folder
        .write("in", "b\na\n")
        .write("map.sh", "cat - bytes\n")
        .write("bytes", b"\xFF\0\r\n")
        .write("big", vec![b'x'; 200_000]);
    let arguments = ["-input", "in", "-output", "out", "-files", "map.sh,bytes", "-files", "big", "-mapper", "map.sh"];
    let manifest = folder.kmr().args(["streaming", "--dry-run"]).args(arguments).output().unwrap().stdout;
    assert!(manifest.len() < 2000 && !folder.path("out").exists());
    folder.write("job.yaml", manifest).kmr().args(["run", "job.yaml"]).succeeds();
    let by_manifest = folder.parts("out");
    assert_eq!(by_manifest["part-00000"], b"a\t\nb\t\n\xFF\0\t\n\xFF\0\t\n");
    std::fs::remove_dir_all(folder.path("out")).unwrap();
    folder.kmr().arg("streaming").args(arguments).arg("--local").succeeds();
    assert_eq!(folder.parts("out"), by_manifest);
}

#[test]
fn each_codec_reads_back_what_it_wrote_and_names_a_file_that_is_cut_short_or_corrupt() {
    let text: String = (0..5000).map(|number| format!("{number:05}\tvalue\n")).collect();
    for (codec, suffix) in
        [("GzipCodec", "gz"), ("BZip2Codec", "bz2"), ("DefaultCodec", "deflate"), ("ZStandardCodec", "zst")]
    {
        let writer = Folder::new();
        let codec = format!("-Dmapred.output.compression.codec=org.apache.hadoop.io.compress.{codec}");
        streaming(writer.write("in", &text), &["-mapper", "cat", "-Dmapred.output.compress=true", &codec]).succeeds();
        let name = format!("in/data.{suffix}");
        let whole = &writer.parts("out")[&format!("part-00000.{suffix}")];
        let reader = Folder::new();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 0x10;
        for broken in [&whole[..whole.len() - 3], &whole[..whole.len() / 2], &flipped] {
            streaming(reader.write(&name, broken), &["-mapper", "cat"])
                .fails_with(&[&format!("{name}: it is cut short")]);
        }
        streaming(reader.write(&name, whole.repeat(2)), &["-mapper", "cat", "-reducer", "uniq"]).succeeds();
        assert!(reader.output() == text, "{suffix}");
    }
}

#[test]
fn a_record_over_the_limit_is_refused_at_once_in_the_input_and_from_a_program() {
    let folder = Folder::new();
    folder.write("in", vec![b'x'; 2000]);
    let limited =
        |mapper| streaming(&folder, &["--max-record-size", "1Ki", "-Dmapreduce.job.maps=1", "-mapper", mapper]);
    limited("cat").fails_with(&["task m-000000 failed: ", "/in", "maxRecordSize"]);
    folder.write("in", "short\n");
    limited("cat /dev/zero").fails_with(&["mapper's output", "maxRecordSize"]);
}

#[test]
fn no_entry_escapes_its_archives_folder() {
    let folder = Folder::new();
    let outside = folder.write("in", "a\n").path("").display().to_string();
    for (name, archive) in [
        ("up.tar", tar_of(&[("../../../../escaped", None)])),
        ("link.tar", tar_of(&[("door", Some(&outside)), ("door/escaped", None)])),
        ("up.zip", zip_of("../../../../escaped", "")),
    ] {
        streaming(folder.write(name, archive), &["-archives", name, "-mapper", "cat"])
            .fails_with(&["cannot unpack", name]);
        assert!(!folder.path("escaped").exists() && folder.names("tmp").is_empty(), "{name}");
    }
    folder.write("kit.zip", zip_of("bin/run", "#!/bin/sh\ncat\n"));
    streaming(&folder, &["-archives", "kit.zip#kit", "-mapper", "kit/bin/run"]).succeeds();
    assert_eq!(folder.output(), "a\t\n");
}

#[test]
fn programs_find_hadoops_variables_under_old_and_new_names() {
    let folder = Folder::new();
    let names = "mapred_task_partition mapreduce_task_ismap mapred_task_is_map map_input_start mapreduce_map_input_length \
                 mapred_map_tasks mapreduce_job_reduces mapred_job_name mapreduce_job_name my_own_name";
    let mapper = format!("printenv {names}");
    let properties = ["-Dmapred.map.tasks=1", "-Dmapred.job.name=My Job", "-Dmy.own-name=x"];
    streaming(folder.write("in", "abc\n"), &["-mapper", &mapper, "-reducer", "NONE"]).args(properties).succeeds();
    assert_eq!(folder.output().replace("\t\n", ","), "0,true,true,0,4,1,0,My Job,My Job,x,");
}

#[test]
fn a_combiner_keeps_keys_of_several_fields_whole() {
    for (input, separator, expected) in [("a\tb\t1\n", "\t", "a\tb=1\t\n"), ("a.b.1\n", ".", "a.b=1\t\n")] {
        let folder = Folder::new();
        let separator = format!("-Dstream.map.output.field.separator={separator}");
        let fields = ["-Dstream.num.map.output.key.fields=2", "-Dstream.num.reduce.output.key.fields=9"];
        let fields = if input.contains('\t') { &fields[..] } else { &fields[..1] };
        let steps =
            ["-mapper", "cat", "-combiner", "tr = '\t'", "-reducer", "cat", "-Dstream.reduce.input.field.separator=="];
        streaming(folder.write("in", input), &steps).args(fields).arg(separator).succeeds();
        assert_eq!(folder.output(), expected);
    }
}

#[test]
fn identity_mapper_gives_a_command_the_lines() {
    let folder = Folder::new();
    let steps = ["-mapper", "org.apache.hadoop.mapred.lib.IdentityMapper", "-reducer", "cat"];
    streaming(folder.write("in", "b\t1\na\t2\n"), &steps).succeeds();
    assert_eq!(folder.output(), "a\t2\nb\t1\n");
}

#[test]
fn keys_that_sort_alike_are_still_different_keys() {
    let folder = Folder::new();
    let order =
        ["-Dmapred.output.key.comparator.class=KeyFieldBasedComparator", "-Dmapred.text.key.comparator.options=-n"];
    folder.write("in", "LongValueSum:a\t1\nLongValueSum:b\t2\n");
    streaming(&folder, &["-mapper", "cat", "-reducer", "aggregate"]).args(order).succeeds();
    assert_eq!(folder.output(), "a\t1\nb\t2\n");
}

#[test]
fn key_only_output_has_no_added_tab_and_a_counter_may_follow_a_progress_bar() {
    let folder = Folder::new();
    let reducer = r#"sh -c 'cut -f1,3; printf "50%%\rreporter:counter:G,N,1\n" >&2'"#;
    streaming(
        folder.write("in", "a\tb\tc\nd\n"),
        &["-mapper", "cat", "-reducer", reducer, "-Dstream.reduce.output=keyonlytext"],
    )
    .succeeds();
    assert_eq!((folder.output(), folder.success()["counters"]["G"]["N"].as_i64()), ("a\tc\nd\n".into(), Some(1)));
}

#[test]
fn exit_codes_are_hadoops() {
    let folder = Folder::new();
    let code = |arguments: &[&str]| streaming(&folder, arguments).output().unwrap().status.code().unwrap();
    assert_eq!(code(&[]), 5);
    folder.write("in", "a\n");
    let codes =
        [&["-mapper", "false"][..], &["stray"], &["-file", "absent"], &["-io", "typedbytes"], &[], &[]].map(code);
    assert_eq!(codes, [1, 1, 2, 3, 0, 5]);
}
