//! Hosts spawn these tasks, so this file compiles only while their futures are `Send`.

use tether_claude::accounts::{Removal, Roster};
use tether_claude::install::OwnCli;
use tether_claude::{Dialog, doctor, models};
use tether_core::{Account, Backend, Tether};

fn _tasks(
    roster: &Roster,
    own: &OwnCli,
    tether: &Tether,
    backend: &dyn Backend,
    dialog: &dyn Dialog,
) {
    fn is_send(_: impl Send) {}
    is_send((roster.login(None, None, dialog), roster.login_all(dialog)));
    is_send((roster.remove("work", Removal::default(), dialog), roster.allowances(None)));
    is_send((own.install(None, |_| async { Ok(()) }, dialog), own.rollback()));
    is_send((doctor::examine(roster, backend), doctor::measure_cache(tether, "sonnet", dialog)));
    is_send(models::list(roster.claude(), &Account::default()));
}
