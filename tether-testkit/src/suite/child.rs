//! A host in a process of its own, so that a case can see it die.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, panic};

use tether_core::{Message, Tether};

use super::chat::Chat;
use super::fixtures::PRIVATE;
use super::host::{Host, runtime};
use super::subject::{Kind, Site, Subject};

const FLAG: &str = "--be-a-host";

/// It makes one call, says when the reply has begun and when it has ended, and then waits.
pub(super) struct ChildHost(Child);

impl ChildHost {
    /// Its umask hides nothing, so a file is private only if the backend makes it so.
    pub(super) fn spawn(host: &Host) -> Self {
        let Site { claude, home, working_dir, environment, upstream_url, .. } = &host.site;
        let child = Command::new("/bin/sh")
            .args(["-c", r#"umask 0 && exec "$@""#, "sh"])
            .arg(env::current_exe().expect("this program's path"))
            .args([FLAG, &host.subject.name, upstream_url])
            .args([claude, home, working_dir])
            .env_clear()
            .envs(environment.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        Self(child.expect("a second host"))
    }

    /// Waits until it has said `begun` or `ended`. It can be asked once.
    pub(super) async fn until(&mut self, word: &'static str) {
        let lines = BufReader::new(self.0.stdout.take().expect("its output")).lines();
        let said = move || lines.map_while(Result::ok).any(|line| line == word);
        assert!(tokio::task::spawn_blocking(said).await.expect("no panic"), "the host failed");
    }

    pub(super) fn kill(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).expect("the host ends");
    }

    pub(super) fn make_it_panic(&mut self) {
        assert_eq!(self.0.wait().expect("the host ends").code(), Some(101));
    }
}

impl Drop for ChildHost {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Never returns if this program was started as a [`ChildHost`].
pub(super) fn serve_if_asked(subjects: &[Arc<Subject>]) {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [flag, name, upstream_url, claude, home, working_dir] = &arguments[..] else { return };
    if flag != FLAG {
        return;
    }
    let [claude, home, working_dir] = [claude, home, working_dir].map(PathBuf::from);
    let (environment, upstream_url) =
        (env::vars_os().collect(), upstream_url.display().to_string());
    let site = Site { claude, home, working_dir, environment, upstream_url, claude_notes: false };
    let subject = subjects.iter().find(|subject| *subject.name == *name).expect("the subject");
    let Kind::Made { factory, .. } = &subject.kind else { panic!("{name:?} has no processes") };

    runtime().block_on(async {
        let tether = Tether::new(factory(&site));
        let say = |word| drop(writeln!(io::stdout(), "{word}"));
        let mut turn = tether.stream(Chat::new().request_for([Message::user(PRIVATE)]));
        while turn.next().await.expect("some text").text().is_none() {}
        say("begun");
        turn.finish().await.expect("a reply");
        say("ended");
        // Waiting for a child closes its input.
        let _ = tokio::task::spawn_blocking(|| io::stdin().lines().count()).await;
        panic::resume_unwind(Box::new("the host panics"))
    })
}
