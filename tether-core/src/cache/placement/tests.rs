use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::cache::outline::Past;

fn lifetime() -> impl Strategy<Value = CacheLifetime> {
    prop::sample::select(CacheLifetime::ALL)
}

/// The tools, a seam, the prompt and some blocks, each with any size, marker and past.
fn outline() -> impl Strategy<Value = Vec<Place>> {
    let size = prop::sample::select(&[0, 100, 3000, 50_000][..]);
    let entry =
        prop::option::weighted(0.1, prop::sample::select(&[Entry::Here, Entry::Behind][..]));
    let place = (size, prop::option::weighted(0.2, lifetime()), any::<[bool; 3]>(), entry);
    prop::collection::vec(place, 4..40).prop_map(|places| {
        let mut bytes = 0;
        places
            .into_iter()
            .enumerate()
            .map(|(position, (size, marker, [is_live, was_sent, was_answered], entry))| {
                bytes += size;
                let site = match position {
                    0 => Site::Tools,
                    1 => Site::Seam(0),
                    2 => Site::Prompt,
                    _ => Site::Block { number: position - 2, message: 0 },
                };
                let past = Past { was_sent, was_answered, entry };
                Place {
                    site,
                    bytes,
                    position,
                    marker,
                    is_unmarkable: false,
                    is_live,
                    key: None,
                    past,
                }
            })
            .collect()
    })
}

fn held() -> impl Strategy<Value = Breakpoints> {
    let blocks = prop::collection::btree_map(1..40_usize, lifetime(), 0..4);
    (prop::option::of(lifetime()), blocks).prop_map(|(prompt, blocks)| Breakpoints {
        prompt,
        blocks,
        end: prompt,
    })
}

proptest! {
    #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_service_would_take_any_placement(
        places in outline(),
        held in prop::option::of(held()),
        (lifetime, has_future, is_free) in (lifetime(), any::<bool>(), any::<bool>()),
    ) {
        let (chosen, _) = place(&places, Aim { has_future, lifetime, held: held.as_ref(), is_free });
        let Breakpoints { prompt, blocks, end } = &chosen;
        prop_assert!(chosen.count() <= 4 && (prompt.is_none() || end.is_some()), "{chosen:?}");
        prop_assert!(blocks.keys().all(|number| (1..places.len() - 3).contains(number)), "{chosen:?}");
        prop_assert!(prompt.iter().chain(blocks.values()).chain(end).rev().is_sorted(), "{chosen:?}");
        prop_assert!(is_free || blocks.is_empty(), "{chosen:?}");
    }

    #[test]
    fn a_conversation_finds_its_longest_entry(places in outline(), held in held()) {
        let aim = Aim { has_future: true, lifetime: CacheLifetime::Default, held: Some(&held), is_free: true };
        let (chosen, _) = place(&places, aim);
        let Some(entry) = places.iter().rposition(|place| place.past.entry.is_some()) else { return Ok(()) };
        prop_assume!(entry > 2 && places[entry].bytes >= WORTH_AN_ENTRY);
        let positions = chosen.blocks.keys().map(|number| number + 2).chain(chosen.end.map(|_| places.len() - 1));
        prop_assert!(positions.into_iter().any(|at| (entry..entry + 20).contains(&at)), "{chosen:?}");
    }
}
