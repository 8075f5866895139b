//! Calls that a live process serves by going back, and the import that a standby serves.

use tether_core::{Block, Message, Request, Route, Tether, ToolResult};
use tether_testkit::upstream::Response;

use super::{Scale, blame};
use crate::Result;
use crate::contender::Contender;
use crate::report::{Measure, Table};
use crate::site::patiently;
use crate::workload::{self, MESSAGE_BYTES, call_reply, new_words, text_reply};

pub(crate) async fn run(contenders: &[&Contender], scale: Scale) -> Result<Vec<Table>> {
    let mut table = Table::new(Table::REUSE, "ms");
    for _ in 0..scale.starts {
        for &contender in contenders.iter().filter(|c| c.name.rewinds()) {
            let tether = Tether::new(contender.backend.clone());
            let mut host = Host { contender, tether: &tether, scale, table: &mut table };
            blame(contender, patiently(host.round()).await)?;
            tether.shutdown().await;
        }
    }
    Ok(vec![table])
}

struct Host<'a> {
    contender: &'a Contender,
    tether: &'a Tether,
    scale: Scale,
    table: &'a mut Table,
}

impl Host<'_> {
    async fn round(&mut self) -> Result {
        let mut history = workload::history(10, MESSAGE_BYTES);
        for _ in 0..2 {
            history.push(Message::user(new_words()));
            history.push(self.call(None, workload::request(&history), text_reply()).await?);
        }
        history.truncate(history.len() - 2);
        history.push(Message::user(new_words()));
        let mut reply =
            self.call(Some(Measure::Edit), workload::request(&history), call_reply()).await?;
        for (row, content, is_error) in [
            (Measure::Screenshot, vec![workload::screenshot()?], false),
            (Measure::EmptyResult, vec![], false),
            (Measure::FailedCommand, vec!["No such file\n".into()], true),
        ] {
            let mut result =
                ToolResult::new(reply.calls().next().ok_or("no call")?.id.clone(), content);
            result.is_error = is_error;
            history.extend([reply, Message::user(result)]);
            reply = self.call(Some(row), workload::request(&history), call_reply()).await?;
        }

        // The first item is the second import, which brings the standby.
        let item = || workload::request(&[Message::user(new_words())]).one_off();
        self.call(None, item(), text_reply()).await?;
        self.scale.typing().await;
        self.call(None, item(), text_reply()).await?;
        self.call(Some(Measure::NextItem), item(), text_reply()).await?;

        let unforeseen =
            [workload::history(10, MESSAGE_BYTES), vec![Message::user(new_words())]].concat();
        let request =
            workload::request(&unforeseen).system(new_words() + &workload::system_prompt());
        self.call(Some(Measure::Standby), request, text_reply()).await.map(drop)
    }

    /// Makes a call, and times it if it is for a `row`.
    async fn call(
        &mut self,
        row: Option<Measure>,
        request: Request,
        response: Response,
    ) -> Result<Message> {
        let last = request.messages().last().and_then(|last| last.content.first());
        let evidence = match last.ok_or("no input")? {
            Block::ToolResult(result) => result.call_id.to_string(),
            words => words.as_text().unwrap_or_default().to_owned(),
        };
        let mut reply = None;
        let call = async {
            reply = Some(self.tether.complete(request).await?);
            Ok(())
        };
        self.scale.pause().await;
        let time = self.contender.site.time(response, &evidence, call).await?;
        let reply = reply.ok_or("no reply")?;
        if let Some(row) = row {
            if (reply.route == Route::Rewind) == (row == Measure::Standby) {
                return Err(format!("{row} has taken the route {}", reply.route).into());
            }
            self.table.add(row, self.contender.name, time);
        }
        Ok(reply.message)
    }
}
