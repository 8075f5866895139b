use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use tether_core::ErrorKind;
use tether_ledger::{Line, Reader, Summary};

use crate::{lines, rows, scratch, summary};

const V1: &str = include_str!("fixtures/v1.jsonl");

fn lines_of(content: impl AsRef<[u8]>) -> Vec<Line> {
    let (_folder, path) = scratch();
    fs::write(&path, content).unwrap();
    lines(&path)
}

fn summary_of(content: &str) -> Summary {
    Summary::read(lines_of(content).into_iter().map(Ok), None).unwrap()
}

#[test]
fn version_1_is_read_and_written_byte_for_byte() {
    let (_folder, path) = scratch();
    let all = [V1, include_str!("fixtures/v1-conversations.jsonl")].concat();
    fs::write(&path, &all).unwrap();
    let again = rows(&path).into_iter().map(|row| serde_json::to_string(&row).unwrap() + "\n");
    assert_eq!(again.collect::<String>(), all);
}

#[test]
fn a_summary_keeps_requests_probes_and_the_clis_totals_apart() {
    let tally = |count, failed, [input, output, read, short, long]: [u64; 5]| {
        json!({"count": count, "failed": failed, "tokens": {"input": input, "output": output,
            "cache_read": read, "cache_write_5m": short, "cache_write_1h": long}})
    };
    let summary = summary_of(V1);
    let expected = json!({
        "requests": tally(3, 1, [20, 80, 2000, 3880, 2100]),
        "routes": {
            "handoff": tally(1, 0, [5, 30, 2000, 0, 100]),
            "import": tally(2, 1, [15, 50, 0, 3880, 2000]),
        },
        "imports": {
            "new_conversation": tally(1, 0, [10, 50, 0, 0, 2000]),
            "tools_changed": tally(1, 1, [5, 0, 0, 3880, 0]),
        },
        "probes": tally(1, 0, [3, 1, 2100, 0, 0]),
        "launches": 1,
        "timeline": {"start_ms": 1_798_200_000_000_u64, "step_ms": 60_000, "counts": [2, 0, 0, 1]},
        "dropped_rows": 2, "unknown_rows": 0, "torn_lines": 0,
    });
    assert_eq!(json!(summary), expected);
    assert_eq!(summary.requests.tokens.cache_share(), Some(0.25));
    assert_eq!(Summary::default().requests.tokens.cache_share(), None);
}

#[test]
fn since_includes_its_own_moment() {
    let requests_since = |ms| {
        let since = Some(UNIX_EPOCH + Duration::from_millis(ms));
        Summary::read(lines_of(V1).into_iter().map(Ok), since).unwrap().requests.count
    };
    assert_eq!([1_798_200_005_000, 1_798_200_005_001].map(requests_since), [2, 1]);
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let respelt = |line: &str| {
        let sorted: Value = serde_json::from_str(line).unwrap();
        format!("{sorted:#}").replace('\n', " ") + "\n"
    };
    for saved in [
        format!("\u{feff}{V1}"),
        V1.replace('\n', "\r\n"),
        V1.replace('\n', " \n\n\t"),
        V1.replace('\n', "\n\u{feff}"),
        V1.trim_end().to_owned(),
        V1.lines().map(respelt).collect(),
    ] {
        assert_eq!(lines_of(&saved), lines_of(V1), "{saved}");
    }
}

#[test]
fn a_row_torn_at_any_byte_costs_only_itself() {
    let row = V1.lines().nth(2).unwrap().replace("default", "büro");
    let torn = (1..row.len()).flat_map(|cut| [&row.as_bytes()[..cut], b"\n"].concat());
    let expected = [vec![Line::Torn; row.len() - 1], lines_of(V1)].concat();
    assert_eq!(lines_of(torn.chain(V1.bytes()).collect::<Vec<_>>()), expected);
}

#[test]
fn what_is_no_row_is_one_torn_line() {
    let zeros = "\0".repeat(1 << 20);
    let nested = "[".repeat(50_000);
    for junk in [&zeros, &nested, "null", "{}", r#"{"v":1,"time_ms":1,"run":"a","type":"exit"}"#] {
        assert_eq!(lines_of(format!("{junk}\n{V1}")), [vec![Line::Torn], lines_of(V1)].concat());
    }
}

#[test]
fn what_a_later_release_writes_is_kept() {
    let later = [r#"{"v":1,"type":"weather","sky":"grey"}"#, r#"{"v":2,"type":"request"}"#];
    assert_eq!(lines_of(later.join("\r\n")), later.map(|row| Line::Unknown(row.into())));
    assert_eq!(summary_of(&later.join("\n")).unknown_rows, 2);

    let extended = V1.replace(r#""v":1,"#, r#""v":1,"more":{"type":[]},"#);
    assert_eq!(lines_of(extended), lines_of(V1));
    assert_eq!(summary_of(&V1.replace("tools_changed", "new_cause")).imports["new_cause"].count, 1);
}

#[test]
fn a_summary_stays_small_and_never_overflows() {
    let row = V1.lines().nth(2).unwrap().replace(":2000}", &format!(":{}}}", u64::MAX));
    let rows = (0..1000).map(|n| row.replace("new_conversation", &n.to_string()) + "\n");
    let summary = summary_of(&rows.collect::<String>());
    assert_eq!((summary.imports.len(), summary.imports["other"].count), (65, 1000 - 64));
    assert_eq!(summary.requests.tokens.unread(), u64::MAX);
}

#[test]
fn a_missing_ledger_is_empty_and_an_unreadable_one_is_named() {
    let (folder, path) = scratch();
    assert_eq!(summary(&path), Summary::default());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    fs::create_dir_all(path.join("a folder")).unwrap();
    let error = Reader::open(&path).and_then(|lines| Summary::read(lines, None)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
}
