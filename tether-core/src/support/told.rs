//! Saying a thing only once.

use std::collections::VecDeque;

use parking_lot::Mutex;

const REMEMBERED: usize = 256;

/// The last 256 things that need not be said again, such as those that a user has been told.
#[derive(Debug)]
pub struct Told<T = String>(Mutex<VecDeque<T>>);

impl<T> Default for Told<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: PartialEq> Told<T> {
    /// Whether `thing` has not been told before. It now has.
    pub fn is_news(&self, thing: &(impl ToOwned<Owned = T> + ?Sized)) -> bool {
        let (thing, mut told) = (thing.to_owned(), self.0.lock());
        let is_news = !told.contains(&thing);
        if is_news {
            told.truncate(REMEMBERED - 1);
            told.push_front(thing);
        }
        is_news
    }

    /// Whether `thing` has been told.
    pub fn contains(&self, thing: &T) -> bool {
        self.0.lock().contains(thing)
    }
}

#[test]
fn only_the_oldest_is_forgotten() {
    let told = Told::default();
    assert!((0..=REMEMBERED).all(|number| told.is_news(&number.to_string())));
    assert!(!told.is_news("1"));
    assert!(told.is_news("0"));
}
