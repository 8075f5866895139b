//! Saying a thing only once.

use std::collections::VecDeque;

use parking_lot::Mutex;

const REMEMBERED: usize = 256;

/// The last 256 things that a user has been told, and need not hear again.
#[derive(Debug, Default)]
pub struct Told(Mutex<VecDeque<String>>);

impl Told {
    /// Whether `text` has not been told before. It now has.
    pub fn is_news(&self, text: &str) -> bool {
        let mut told = self.0.lock();
        let is_news = told.iter().all(|it| it != text);
        if is_news {
            told.truncate(REMEMBERED - 1);
            told.push_front(text.to_owned());
        }
        is_news
    }
}

#[test]
fn only_the_oldest_is_forgotten() {
    let told = Told::default();
    assert!((0..=REMEMBERED).all(|number| told.is_news(&number.to_string())));
    assert!(!told.is_news("1"));
    assert!(told.is_news("0"));
}
