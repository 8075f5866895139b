//! `tether stdio`: one host, served over JSON lines.
//!
//! [`inbound`] and [`outbound`] are the frames, and [`ops`] is what each op does.

mod inbound;
mod ops;
mod outbound;

use tether_core::Result;

use self::ops::Service;
use crate::options::Options;
use crate::serve::serve;

const EXAMPLES: &str = r#"Example: start `tether stdio`, keep its input open, and write this line
  {"id":"1","op":"turn","request":{"model":"sonnet","messages":[{"role":"user","content":"Hi"}]}}

It answers with `event` frames, and then one `done` or `error`. End of input cancels what runs."#;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(Args { options }: Args) -> Result<()> {
    serve(&options, |tether| Service { tether, options: options.clone() }).await
}
