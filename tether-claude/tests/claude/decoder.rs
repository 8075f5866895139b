use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tether_claude::process::lines::{Line, Lines, parse};
use tokio::io::AsyncWriteExt;

/// Reads `input` as it arrives in chunks of the given sizes.
fn read(input: &[u8], chunks: &[usize], limit: usize) -> Vec<Line> {
    let (mut writer, reader) = tokio::io::duplex(1 << 20);
    let write = async move {
        let (mut rest, mut sizes) = (input, chunks.iter().cycle());
        while !rest.is_empty() {
            let chunk = rest.split_off(..rest.len().min(*sizes.next().unwrap())).unwrap();
            writer.write_all(chunk).await.unwrap();
            tokio::task::yield_now().await;
        }
    };
    let read = async {
        let (mut lines, mut found) = (Lines::with_limit(reader, limit), Vec::new());
        loop {
            // Every wait is given up once, as `select!` would.
            tokio::select! {
                biased;
                line = lines.next() => match line.unwrap() {
                    Some(line) => found.push(line),
                    None => return found,
                },
                () = tokio::task::yield_now() => {}
            }
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { tokio::join!(write, read).1 })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn chunking_never_changes_the_lines(
        lines in prop::collection::vec("[a-c\r\u{2028}\u{85}é]{0,30}", 0..12),
        chunks in prop::collection::vec(1usize..40, 1..6),
        limit in 1usize..50,
    ) {
        let input: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let expected: Vec<_> = (lines.iter())
            .map(|line| if line.len() > limit { Line::TooLong } else { Line::Whole(line.clone().into()) })
            .collect();
        prop_assert_eq!(read(input.as_bytes(), &chunks, limit), expected);
    }

    #[test]
    fn any_utf16_string_is_read_as_javascript_would_encode_it(
        units in prop::collection::vec(prop_oneof![0xD7FEu16..0xE002, Just(0x5C), Just(0x75), any::<u16>()], 0..12),
    ) {
        let escape = |unit: &u16| match unit {
            0x5C => "\\\\".to_owned(),
            0x75 => "ud800".to_owned(),
            unit => format!("\\u{unit:04x}"),
        };
        let line = format!("\"{}\"", units.iter().map(escape).collect::<String>());
        let json = parse(line.as_bytes()).unwrap();
        prop_assert_eq!(json.as_str().unwrap(), String::from_utf16_lossy(&units).replace('u', "ud800"));
    }

    #[test]
    fn a_cut_line_is_an_error(cut in 0usize..33) {
        let line = br#"{"a":["\ud83d\ude00","\ud83d\\"]}"#;
        prop_assert!(parse(line).is_ok() && parse(&line[..cut]).is_err());
    }
}

#[test]
fn a_line_of_20_mb_arrives_whole_and_a_last_line_needs_no_end() {
    let long = vec![b'x'; 20_000_000];
    let lines = read(&[&long[..], b"\nlast"].concat(), &[1, 70_001, 4096, 999_999], 64 << 20);
    assert!(lines == [Line::Whole(long), Line::Whole(b"last".into())]);
}

#[tokio::test]
async fn an_endless_line_is_refused_before_it_ends() {
    let line = Lines::new(tokio::io::repeat(b'x')).next().await.unwrap();
    assert_eq!(line, Some(Line::TooLong));
}

#[test]
fn deep_nesting_is_an_error_and_no_overflow() {
    assert!(parse(&vec![b'['; 1_000_000]).is_err());
}
