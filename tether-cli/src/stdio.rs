//! `tether stdio`: one host, served over JSON lines.
//!
//! [`inbound`] and [`outbound`] are the frames, and [`ops`] is what each op does. [`http`] is the op
//! that the SDKs' transports are made of.

mod http;
mod inbound;
mod ops;
mod outbound;
mod schema;

use std::io::{self, Write};

use tether_core::Result;
use tether_frontend::advice::Advice;
use tether_frontend::options::Options;
use tether_frontend::serve::{AtEnd, serve};
use tether_frontend::terminal;

use self::ops::Service;

const EXAMPLES: &str = r#"Example:
  echo '{"id":1,"op":"turn","request":{"model":"sonnet","messages":[{"role":"user","content":"Hi"}]}}' |
    tether stdio --wait

It answers with `event` frames, and then one `done` or `error`. A host keeps the input open instead."#;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// At the end of input, let open ops finish instead of cancelling them
    #[arg(long)]
    wait: bool,

    /// Print the JSON Schema of the frames, and exit
    #[arg(long)]
    schema: bool,

    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(Args { wait, schema, options }: Args, advice: Advice) -> Result<()> {
    if schema {
        return terminal::written(writeln!(io::stdout(), "{:#}", schema::of_frames()));
    }
    let at_end = if wait { AtEnd::Wait } else { AtEnd::Cancel };
    serve(&options, at_end, |tether| Service::new(tether, options.clone(), advice)).await
}
