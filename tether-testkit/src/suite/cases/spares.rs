//! A process that is launched ahead of its call makes no request, and then the right one.

use tether_core::{Cause, Message, Route};

use super::Case;
use crate::sandbox::eventually;
use crate::suite::disruption::Disruption;
use crate::suite::fixtures::{HAIKU, image, results};
use crate::suite::host::Host;
use crate::upstream::Response;

pub(super) fn cases() -> Vec<Case> {
    cases![
        prewarm_serves_the_first_call[Append],
        prewarm_serves_a_resumed_conversation[Append],
        a_spare_takes_input_that_a_live_process_would_alter[Append],
        stand_by_serves_the_first_call_on_the_last_model_named[Append],
        a_dead_spare_is_replaced[Append, Processes],
        a_cancel_leaves_a_spare[Append],
        a_cut_reply_leaves_a_spare[Append],
        spares_can_be_turned_off[Append, Processes],
    ]
}

async fn prewarm(host: &Host) {
    host.tether.prewarm(host.chat.request()).await.expect("a spare");
}

async fn assert_a_spare_serves(host: &mut Host, cause: Cause) {
    assert!(eventually(|| host.launches().last() == Some(&cause)).await, "{:?}", host.launches());
    let launches = host.launches();
    host.stays_quiet().await;
    let reply = host.say("Go on.").await;
    assert_eq!((reply.route, reply.cause), (Route::Import, Some(cause)));
    assert_eq!(host.launches(), launches);
    assert_eq!(host.say("And on.").await.route, Route::Append);
    host.restart().await;
    host.say("Once more.").await;
}

async fn prewarm_serves_the_first_call(host: &mut Host) {
    prewarm(host).await;
    prewarm(host).await;
    assert_eq!(host.launches(), [Cause::Prewarm]);
    assert_a_spare_serves(host, Cause::Prewarm).await;
}

async fn prewarm_serves_a_resumed_conversation(host: &mut Host) {
    host.work().await;
    host.restart().await;
    prewarm(host).await;
    assert_a_spare_serves(host, Cause::Prewarm).await;
}

async fn a_spare_takes_input_that_a_live_process_would_alter(host: &mut Host) {
    prewarm(host).await;
    host.turn(Message::user(image()), Response::text("ok")).await;
}

async fn stand_by_serves_the_first_call_on_the_last_model_named(host: &mut Host) {
    let other = tether_core::Request::new(HAIKU, []);
    for request in [other, host.chat.request(), host.chat.request()] {
        host.tether.stand_by(request).await.expect("a launch");
    }
    host.say("Hello.").await;
    assert!(!host.launches().contains(&Cause::NewConversation), "{:?}", host.launches());
    assert!(host.launches().len() <= 2, "{:?}", host.launches());
}

async fn a_dead_spare_is_replaced(host: &mut Host) {
    prewarm(host).await;
    host.kill_processes();
    host.say("Hello.").await;
    assert_eq!(host.launches().len(), 2);
}

/// A process that can be rewound is its own spare.
async fn assert_no_call_waits(host: &mut Host, cause: Cause) {
    if !host.rewinds() {
        return assert_a_spare_serves(host, cause).await;
    }
    host.stays_quiet().await;
    assert_eq!(host.say("Go on.").await.route, Route::Rewind);
    assert_eq!((host.say("And on.").await.route, host.launches().len()), (Route::Append, 1));
    host.restart().await;
    host.say("Once more.").await;
}

async fn a_cancel_leaves_a_spare(host: &mut Host) {
    host.start_tools().await;
    host.chat.history.push(results(&host.chat.history));
    Disruption::Cancel.strike(host).await;
    host.chat.let_notes_move();
    assert_no_call_waits(host, Cause::Cancelled).await;
}

async fn a_cut_reply_leaves_a_spare(host: &mut Host) {
    host.turn(Message::user("Write."), Response::text("Cut").stop("max_tokens").unhurried()).await;
    assert_no_call_waits(host, Cause::InexactReply).await;
}

async fn spares_can_be_turned_off(host: &mut Host) {
    host.configure(|builder| builder.spares(false)).await;
    host.turn(Message::user("Write."), Response::text("Cut").stop("max_tokens").unhurried()).await;
    host.until_alive(host.rewinds().into()).await;
    host.stays_quiet().await;
    assert_eq!(host.launches().len(), 1);
    host.say("Go on.").await;
}
