use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::cache::evidence::Stored;

fn lifetime() -> impl Strategy<Value = CacheLifetime> {
    prop::sample::select(CacheLifetime::ALL)
}

/// The tools, a seam, the prompt and some blocks, each with any size, marker and entry. A few have a chance.
fn outline() -> impl Strategy<Value = Vec<Place>> {
    let size = prop::sample::select(&[0, 100, 3000, 50_000][..]);
    let stored = (lifetime(), any::<bool>())
        .prop_map(|(lifetime, is_behind)| Stored { lifetime, is_behind });
    let marker = prop::option::weighted(0.1, lifetime());
    let chance = prop::option::weighted(0.05, 0.0..1.0);
    let place = (size, marker, any::<bool>(), prop::option::weighted(0.1, stored), chance);
    prop::collection::vec(place, 4..40).prop_map(|places| {
        let mut bytes = 0;
        let place = |(position, (size, marker, is_live, stored, chance)): (
            usize,
            (usize, _, _, _, Option<f64>),
        )| {
            bytes += size;
            let site = match position {
                0 => Site::Tools,
                1 => Site::Seam(0),
                2 => Site::Prompt,
                _ => Site::Block { number: position - 2, message: 0 },
            };
            Place {
                marker,
                is_live,
                stored,
                chance: chance.unwrap_or_default(),
                ..Place::new(site, bytes, position, None)
            }
        };
        places.into_iter().enumerate().map(place).collect()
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

fn aim(held: Option<&Breakpoints>) -> Aim<'_> {
    Aim {
        lifetime: CacheLifetime::Default,
        shortest_entry: 1536,
        held,
        is_fixed: false,
        is_off: false,
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_service_would_take_any_placement(
        places in outline(),
        held in prop::option::of(held()),
        (lifetime, is_fixed) in (lifetime(), any::<bool>()),
    ) {
        let chosen = place(&places, Aim { lifetime, is_fixed, ..aim(held.as_ref()) });
        let Breakpoints { prompt, blocks, end } = &chosen;
        prop_assert!(2 * prompt.iter().len() + blocks.len() + end.iter().len() <= 4, "{chosen:?}");
        prop_assert!(prompt.is_none() || end.is_some(), "{chosen:?}");
        prop_assert!(!is_fixed || prompt.is_some() == end.is_some(), "{chosen:?}");
        prop_assert!(blocks.keys().all(|number| (1..places.len() - 3).contains(number)), "{chosen:?}");
        prop_assert!(prompt.iter().chain(blocks.values()).chain(end).rev().is_sorted(), "{chosen:?}");
    }

    #[test]
    fn a_stated_lifetime_holds_unless_a_longer_one_follows(places in outline(), held in prop::option::of(held())) {
        let Breakpoints { blocks, end, .. } = place(&places, aim(held.as_ref()));
        let chosen = blocks.into_iter().map(|(number, it)| (number + 2, it)).chain(end.map(|it| (places.len() - 1, it)));
        for (at, lifetime) in chosen {
            let stated = places[at].marker.filter(|it| *it != CacheLifetime::Default);
            let is_raised = places[at + 1..].iter().any(|it| it.marker == Some(OneHour));
            prop_assert!(is_raised || stated.is_none_or(|it| it == lifetime), "{at}: {lifetime}");
        }
    }

    #[test]
    fn a_conversation_finds_its_longest_entry(mut places in outline(), held in held()) {
        for place in &mut places {
            (place.marker, place.chance) = (None, 0.0);
            place.stored.iter_mut().for_each(|it| it.lifetime = OneHour);
        }
        places.last_mut().unwrap().chance = 1.0;
        let chosen = place(&places, aim(Some(&held)));
        let mut entries = (0..places.len()).rev().filter(|at| places[*at].stored.is_some());
        let Some(entry) = entries.next().filter(|at| *at > 2) else { return Ok(()) };
        let added = places[entry].bytes - entries.next().map_or(0, |at| places[at].bytes);
        let positions = chosen.blocks.keys().map(|number| number + 2).chain(chosen.end.map(|_| places.len() - 1));
        prop_assert!(added < 50_000 || positions.into_iter().any(|at| (entry..entry + 20).contains(&at)), "{chosen:?}");
    }
}
