use std::sync::Arc;

use parquet::{
    column::writer::ColumnWriter,
    data_type::{ByteArray, Int96},
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};

use super::{footer::MAX_DEPTH, sizes::BATCH_BYTES, *};
use crate::{
    engine::input::Bytestream,
    model::{Failure, Reason},
};

const OPTIONS: Options =
    Options { columns: &[], binary_as_string: false, times_as_text: false, max_record_size: 64 << 20, memory: 0 };

/// The values of one leaf column, of which only those of its own type are used, and their levels.
#[derive(Clone, Default)]
struct Leaf {
    numbers: Vec<i64>,
    bytes: Vec<ByteArray>,
    int96: Vec<Int96>,
    definitions: Option<Vec<i16>>,
    repetitions: Option<Vec<i16>>,
}

fn numbers(values: &[i64]) -> Leaf {
    Leaf { numbers: values.to_vec(), ..Leaf::default() }
}

fn bytes(values: &[&[u8]]) -> Leaf {
    Leaf { bytes: values.iter().map(|value| value.to_vec().into()).collect(), ..Leaf::default() }
}

impl Leaf {
    fn with_levels(self, definitions: &[i16], repetitions: &[i16]) -> Self {
        Self { definitions: Some(definitions.to_vec()), repetitions: Some(repetitions.to_vec()), ..self }
    }

    fn write(&self, column: &mut ColumnWriter) -> parquet::errors::Result<usize> {
        let definitions = self.definitions.as_deref();
        let repetitions = self.repetitions.as_deref();
        match column {
            ColumnWriter::Int64ColumnWriter(it) => it.write_batch(&self.numbers, definitions, repetitions),
            ColumnWriter::Int96ColumnWriter(it) => it.write_batch(&self.int96, definitions, repetitions),
            ColumnWriter::ByteArrayColumnWriter(it) => it.write_batch(&self.bytes, definitions, repetitions),
            ColumnWriter::FixedLenByteArrayColumnWriter(it) => {
                it.write_batch(&Vec::from_iter(self.bytes.iter().cloned().map(Into::into)), definitions, repetitions)
            }
            _ => unimplemented!(),
        }
    }
}

fn file_of_groups(columns: &str, groups: &[&[Leaf]]) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {columns} }}")).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::new(WriterProperties::new())).unwrap();
    for leaves in groups {
        let mut group = writer.next_row_group().unwrap();
        for leaf in *leaves {
            let mut column = group.next_column().unwrap().unwrap();
            leaf.write(column.untyped()).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

fn file(columns: &str, leaves: &[Leaf]) -> Vec<u8> {
    file_of_groups(columns, &[leaves])
}

fn source(file: &[u8]) -> File<impl Open<'_>> {
    let open = move |range: Range<u64>| Ok(Box::new(&file[range.start as usize..]) as Bytestream);
    File { size: file.len() as u64, is_compressed: false, open }
}

fn open_from<'a>(file: &'a [u8], start: u64, options: Options) -> io::Result<Parquet<impl Open<'a> + use<'a>>> {
    let piece = Piece { file: 0, start, length: file.len() as u64 - start, head: start == 0 };
    Parquet::open(source(file), &piece, options, &std::env::temp_dir())
}

fn read(file: &[u8], options: Options) -> Result<String, Failure> {
    let mut rows = open_from(file, 0, options)?;
    let mut json = Vec::new();
    while rows.next_row(&mut json)? {}
    Ok(String::from_utf8(json).unwrap())
}

fn read_columns(file: &[u8], names: &[&str]) -> Result<String, Failure> {
    read(file, Options { columns: &Vec::from_iter(names.iter().map(|name| name.to_string())), ..OPTIONS })
}

fn value(column: &str, stored: &[u8]) -> String {
    read(&file(&format!("required {column};"), &[bytes(&[stored])]), OPTIONS).unwrap()
}

#[test]
fn annotated_bytes_are_read_as_what_they_stand_for() {
    let id = Vec::from_iter(0xf0..=0xff);
    assert_eq!(value("fixed_len_byte_array(16) c (UUID)", &id), r#"{"c":"f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff"}"#);
    assert_eq!(value("fixed_len_byte_array(16) c", &id), r#"{"c":"8PHy8/T19vf4+fr7/P3+/w=="}"#);
    let interval = [14u32, 3, 1500].map(u32::to_le_bytes).concat();
    assert_eq!(value("fixed_len_byte_array(12) c (INTERVAL)", &interval), r#"{"c":"P14M3DT1.5S"}"#);
    assert_eq!(value("fixed_len_byte_array(2) c (FLOAT16)", &[0, 0x3e]), r#"{"c":1.5}"#);
    assert_eq!(value("binary c (ENUM)", b"RED"), r#"{"c":"RED"}"#);
    assert_eq!(value("binary c (JSON)", b"[1]"), r#"{"c":"[1]"}"#);
    assert_eq!(value("binary c (BSON)", b"\xff"), r#"{"c":"/w=="}"#);
    assert_eq!(value("binary c (DECIMAL(9,2))", b"\xfb"), r#"{"c":"-0.05"}"#);
    assert_eq!(value("binary c (DECIMAL(60,2))", b"\xfb"), r#"{"c":"-0.05"}"#);
    assert_eq!(value("fixed_len_byte_array(40) c (DECIMAL(90,2))", &[0xff; 40]), r#"{"c":"-0.01"}"#);
}

#[test]
fn bare_bytes_are_text_on_request() {
    let as_text = Options { binary_as_string: true, ..OPTIONS };
    let of = |stored: &[u8]| file("required binary c;", &[bytes(&[stored])]);
    assert_eq!(read(&of(b"abc"), OPTIONS).unwrap(), r#"{"c":"YWJj"}"#);
    assert_eq!(read(&of(b"abc"), as_text).unwrap(), r#"{"c":"abc"}"#);
    assert!(read(&of(b"\xff"), as_text).unwrap_err().message.contains("UTF-8"));
}

#[test]
fn int96_keeps_its_nanoseconds_in_any_year_and_any_list() {
    let int96 = [[1, 0, 5_373_485], [0, 0, 0]].map(|parts| Int96::from(parts.to_vec())).to_vec();
    let leaf = Leaf { int96, ..Leaf::default() }.with_levels(&[1, 1], &[0, 1]);
    for column in ["repeated int96 c;", "required group c (LIST) { repeated int96 array; }"] {
        let json = read(&file(column, std::slice::from_ref(&leaf)), OPTIONS).unwrap();
        assert_eq!(json, r#"{"c":["+010000-01-01T00:00:00.000000001Z","-004713-11-24T00:00:00Z"]}"#);
    }
}

#[test]
fn old_lists_have_the_shape_that_the_format_gives_them() {
    let of = |item: &str| {
        let leaf = numbers(&[1, 2]).with_levels(&[2, 2, 1, 0], &[0, 1, 0, 0]);
        read(&file(&format!("optional group c (LIST) {{ {item} }}"), &[leaf]), OPTIONS).unwrap()
    };
    assert_eq!(of("repeated int64 array;"), r#"{"c":[1,2]}{"c":[]}{"c":null}"#);
    assert_eq!(of("repeated group bag { required int64 n; }"), r#"{"c":[1,2]}{"c":[]}{"c":null}"#);
    for name in ["array", "c_tuple"] {
        let json = of(&format!("repeated group {name} {{ required int64 n; }}"));
        assert_eq!(json, r#"{"c":[{"n":1},{"n":2}]}{"c":[]}{"c":null}"#);
    }
    let nested = "required group c (LIST) { repeated group array (LIST) { repeated int64 array; } }";
    let leaf = numbers(&[1, 2, 3]).with_levels(&[2, 2, 2], &[0, 2, 1]);
    assert_eq!(read(&file(nested, &[leaf]), OPTIONS).unwrap(), r#"{"c":[[1,2],[3]]}"#);
}

#[test]
fn columns_come_in_the_order_asked_for_and_are_null_if_absent() {
    let table = file("required int64 a; required int64 b;", &[numbers(&[1]), numbers(&[2])]);
    assert_eq!(read_columns(&table, &["b", "new", "a"]).unwrap(), r#"{"b":2,"new":null,"a":1}"#);
    assert_eq!(read_columns(&table, &["new"]).unwrap(), r#"{"new":null}"#);
    assert!(read_columns(&table, &["A"]).unwrap_err().message.contains("no column A, but has a"));
}

#[test]
fn a_name_used_twice_is_refused_only_where_it_is_read() {
    let columns = "required int64 a; required int64 a; required int64 b; \
                   required group s { required int64 x; required int64 x; }";
    let table = file(columns, &vec![numbers(&[1]); 5]);
    assert!(read_columns(&table, &["a"]).unwrap_err().message.contains("column a twice"));
    assert!(read_columns(&table, &["s"]).unwrap_err().message.contains("column s.x twice"));
    assert_eq!(read_columns(&table, &["b"]).unwrap(), r#"{"b":1}"#);
}

#[test]
fn rows_are_numbered_from_the_start_of_the_file() {
    let table = file_of_groups("required int64 n;", &[&[numbers(&[1, 2])], &[numbers(&[3])], &[numbers(&[4, 5])]]);
    let mut rows = open_from(&table, cuts(&source(&table), 1).unwrap()[0], OPTIONS).unwrap();
    for number in 3..=5 {
        let mut json = Vec::new();
        assert!(rows.next_row(&mut json).unwrap());
        assert_eq!(json, format!(r#"{{"n":{number}}}"#).as_bytes());
        assert!(matches!(rows.position(), Position::Row(row) if row == number));
    }
    assert!(!rows.next_row(&mut Vec::new()).unwrap());
}

#[test]
fn nesting_is_read_to_the_stated_depth_and_no_further() {
    let of_depth = |depth: usize| {
        let columns = format!("{} required int64 n; {}", "required group s {".repeat(depth - 1), "}".repeat(depth - 1));
        read(&file(&columns, &[numbers(&[1])]), OPTIONS)
    };
    assert_eq!(of_depth(MAX_DEPTH).unwrap().matches('{').count(), MAX_DEPTH);
    assert!(of_depth(MAX_DEPTH + 1).unwrap_err().message.contains("nested over 100 levels"));
}

/// Lists of these lengths, whose items are all the same 64Ki bytes. The file is small.
fn lists_of_large_items(lengths: &[usize]) -> Vec<u8> {
    let repetitions = Vec::from_iter(lengths.iter().flat_map(|&length| (0..length).map(|item| i16::from(item > 0))));
    let leaf = Leaf { bytes: vec![vec![0; 64 << 10].into(); repetitions.len()], ..Leaf::default() };
    file("repeated fixed_len_byte_array(65536) c;", &[leaf.with_levels(&vec![1; repetitions.len()], &repetitions)])
}

#[test]
fn a_batch_is_bounded_in_bytes_although_the_large_rows_come_last() {
    let table = lists_of_large_items(&[[1; 20], [20; 20]].concat());
    let mut batches = open_from(&table, 0, OPTIONS).unwrap().batches;
    let mut rows = 0;
    while let Some((_, batch)) = batches.next_batch().unwrap() {
        assert!(batch.get_array_memory_size() as u64 <= 2 * BATCH_BYTES);
        rows += batch.num_rows();
    }
    assert_eq!(rows, 40);
}

#[test]
fn a_row_past_the_limit_is_refused_with_its_number() {
    let options = Options { max_record_size: 100_000, ..OPTIONS };
    let table = lists_of_large_items(&[1, 1, 200, 1]);
    let before_decoding = Failure::from(open_from(&table, 0, options).unwrap().batches.next_batch().unwrap_err());
    let while_writing = read(&lists_of_large_items(&[1, 1, 2, 1]), options).unwrap_err();
    for failure in [before_decoding, while_writing] {
        assert_eq!(failure.reason, Reason::RecordTooLarge);
        assert!(failure.message.starts_with("row 3 "), "{failure}");
    }
}
