//! The ways on from a usage limit or from overage, and the user's choice among them.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use tether_core::{Accounts, Error, Remedy, Result};
use tether_frontend::advice::Advice;
use tether_frontend::layout::local;

use super::{Asker, Sidecar};
use crate::call::PiCall;
use crate::instruction::{Instruction, Recipient};

/// Held while the user is asked. It keeps the last answer, so that calls at the same time ask once.
pub(super) type LastChoice = tokio::sync::Mutex<Option<(Instant, Way)>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Way {
    Stop,
    Switch(Arc<str>),
    Wait(SystemTime),
    Credits,
}

impl Way {
    fn label(&self) -> String {
        match self {
            Self::Stop => "Stop here".into(),
            Self::Switch(name) => format!("Switch to account {name:?}, whose cache is cold"),
            Self::Wait(reset) => format!("Wait, and continue at {}", local(*reset)),
            Self::Credits => "Go on, and pay with usage credits for this session".into(),
        }
    }

    fn remedy(&self) -> Option<Remedy> {
        match self {
            Self::Switch(name) => Some(Remedy::UseAccount { account: name.clone() }),
            Self::Wait(_) => Some(Remedy::WaitForReset),
            // The guard's error names this one by itself.
            Self::Stop | Self::Credits => None,
        }
    }
}

/// A model that runs only on credits has no reset, but the user can still consent.
fn has_a_way_on(error: &Error) -> bool {
    error.is_plan_limit() || error.remedy() == Some(&Remedy::AllowOverage)
}

impl Sidecar {
    /// Answers a call. One that the plan has no room for goes on in the way that the user chooses.
    pub(super) async fn answer(
        &self,
        mut call: PiCall,
        asker: &Asker,
        outlet: &dyn Recipient,
    ) -> Result<()> {
        let settings = self.budget.apply().await?;
        if settings.onto(&self.budget.options).spending.wait_for_reset {
            call.request = call.request.wait_for_reset();
        }
        loop {
            let started = Instant::now();
            let limit = match self.provider.answer(call.clone(), outlet).await {
                Err(error) if has_a_way_on(&error) && !call.is_refresh() => error,
                outcome => return outcome,
            };
            let ways = self.ways(&limit, &call).await?;
            let way = match asker.is_interactive && ways.len() > 1 {
                true => self.choose(&limit, &ways, started, outlet).await,
                false => Way::Stop,
            };
            match way {
                Way::Stop => {
                    let others = Vec::from_iter(ways.iter().filter_map(Way::remedy));
                    let text = Advice::Pi.add_to(&limit, limit.remedy().into_iter().chain(&others));
                    self.provider.note_limit(&limit);
                    return Err(Error::new(limit.kind(), text));
                }
                Way::Switch(name) => {
                    call.account = Some(name.to_string());
                    outlet.send(Instruction::Account(name.to_string())).await;
                }
                Way::Wait(_) => {
                    self.provider.note_limit(&limit);
                    call.request = call.request.wait_for_reset();
                }
                Way::Credits => self.budget.consent().await?,
            }
        }
    }

    /// The first is the default, and spends nothing.
    async fn ways(&self, limit: &Error, call: &PiCall) -> Result<Vec<Way>> {
        let mut ways = vec![Way::Stop];
        let own = self.roster.select(call.account.as_deref()).await?.account.name;
        for listed in self.roster.list().await?.accounts {
            // A key or a cloud account would spend money where the user expects a plan.
            let is_ready = listed.name != *own
                && listed.payer.is_none_or(|payer| payer.has_plan())
                && self.roster.select(Some(&listed.name)).await.is_ok();
            let model = &call.request.setup().model;
            if is_ready && self.full_until(&listed.name, model).await?.is_none() {
                ways.push(Way::Switch(listed.name.into()));
            }
        }
        ways.extend(limit.resets_at().map(Way::Wait));
        ways.extend((limit.remedy() == Some(&Remedy::AllowOverage)).then_some(Way::Credits));
        Ok(ways)
    }

    async fn choose(
        &self,
        limit: &Error,
        ways: &[Way],
        started: Instant,
        outlet: &dyn Recipient,
    ) -> Way {
        let mut last = self.last_choice.lock().await;
        if let Some((_, way)) =
            last.as_ref().filter(|(at, way)| *at > started && ways.contains(way))
        {
            return way.clone();
        }
        let labels = ways.iter().map(Way::label).collect();
        let label = self.questions.choose(&format!("tether: {limit}."), labels, outlet).await;
        let way = ways.iter().find(|way| Some(way.label()) == label).unwrap_or(&Way::Stop);
        last.insert((Instant::now(), way.clone())).1.clone()
    }

    /// Until when an account's plan is known to have no room for `model`.
    pub(super) async fn full_until(
        &self,
        account: &str,
        model: &str,
    ) -> Result<Option<SystemTime>> {
        let (standing, now) = (self.tether.standing(Some(account)).await?, SystemTime::now());
        Ok(standing.exhausted_for(model, now).max(standing.overage_for(model, now)))
    }
}
