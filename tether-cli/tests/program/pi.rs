//! The real Pi, with the extension installed.

/// Makes a test of each scenario for the newest Pi and for the oldest.
macro_rules! on_each_pi {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            async fn newest() {
                super::$scenario(crate::pi::driver::NEWEST).await;
            }

            #[tokio::test]
            async fn oldest() {
                super::$scenario(crate::pi::driver::OLDEST).await;
            }
        }
    )*};
}

mod accounts;
mod backends;
mod cache;
mod commands;
mod conversation;
mod driver;
mod endings;
mod failures;
mod install;
mod limit;
mod options;
mod settings;
mod start;
