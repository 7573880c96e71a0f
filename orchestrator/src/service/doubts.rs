//! Calls in doubt: listing them, and a person's verdict.

use super::{Service, pages, until_applied};
use crate::{ApiError, Caller, ErrorKind};
use interlock_common::{
    config::Role,
    names,
    rules::{
        doubts::{self, Refusal},
        keys,
    },
};
use interlock_proto::{
    Doubt, DoubtPage, DoubtRecord, ListRequest, OutcomeKind, ResolveDoubtRequest, Verdict, Witness, json,
};

impl Service {
    pub async fn list_doubts(&self, caller: &Caller, request: ListRequest) -> Result<DoubtPage, ApiError> {
        caller.require(&[Role::Operate])?;
        let scope = self.scope(caller, &request.task_id).await?;
        let queue = scope.root.as_deref().map_or(names::DOUBTS.into(), names::doubts_of);
        let page = self.page(queue, &request.cursor, pages::limit(request.limit)?, false).await?;
        let records = self
            .namespace
            .get_all::<DoubtRecord>(page.members.iter().map(|id| names::doubt(&id.member)).collect())
            .await?;
        let found = page.members.into_iter().zip(records).filter_map(|(id, record)| Some((id.member, record?.value)));
        let open = found.filter(|(_, doubt)| doubt.verdict.is_none() && scope.covers(&doubt.task_id));
        Ok(DoubtPage { items: open.map(|(id, doubt)| shown(id, doubt)).collect(), next: page.next })
    }

    pub async fn get_doubt(&self, caller: &Caller, id: &str) -> Result<Doubt, ApiError> {
        caller.require(&[Role::Operate])?;
        let doubt = self.namespace.get::<DoubtRecord>(names::doubt(id)).await?;
        Ok(shown(id.into(), doubt.ok_or_else(|| ApiError::not_found("doubt"))?.value))
    }

    pub async fn resolve_doubt(&self, caller: &Caller, request: ResolveDoubtRequest) -> Result<Doubt, ApiError> {
        caller.require(&[Role::Operate])?;
        let ResolveDoubtRequest { id, happened, result } = request;
        let happened = happened.ok_or_else(|| ApiError::malformed("`happened` is missing; say true or false"))?;
        let outcome = if happened { OutcomeKind::Done } else { OutcomeKind::Refused };
        let verdict =
            Verdict { outcome: outcome.into(), result, witness: Witness::Person.into(), by: caller.name.to_string() };
        let doubt = until_applied(|| async {
            let seen = self.namespace.get::<DoubtRecord>(names::doubt(&id)).await?;
            let doubt = seen.as_deref().ok_or_else(|| ApiError::not_found("doubt"))?;
            let (key, mut change) = (self.namespace.get(names::key(&doubt.key)).await?, self.namespace.change());
            doubts::rule(&mut change, &id, &seen, doubt, &key, verdict.clone()).map_err(refused)?;
            Ok(self.apply(change).await?.then(|| doubt.clone()))
        });
        let doubt = doubt.await?;
        _ = self.wake(&names::verdict_given(&id)).await;
        Ok(shown(id, DoubtRecord { verdict: Some(verdict), ..doubt }))
    }
}

fn refused(refusal: Refusal) -> ApiError {
    match refusal {
        Refusal::Settled => {
            ErrorKind::Conflict.error("already_resolved", "the doubt has been settled; see its task for how")
        }
        Refusal::TooEarly(until) => {
            let until = json::time::format(until);
            ErrorKind::Conflict
                .error("too_early", format!("the request may be on its way until {until}; look again after that"))
        }
    }
}

fn shown(id: String, doubt: DoubtRecord) -> Doubt {
    let status = match &doubt.verdict {
        None => "open",
        Some(verdict) if verdict.outcome() == OutcomeKind::Done => "happened",
        Some(_) => "did_not_happen",
    };
    Doubt {
        id,
        status: status.into(),
        key: keys::header(&doubt.key, doubt.generation),
        task_id: doubt.task_id,
        tool: doubt.tool,
        arguments: doubt.arguments,
        reason: doubt.reason,
        root_id: doubt.root_id,
        summary: doubt.summary,
        created_at: doubt.created_at,
        deniable_at: doubt.deniable_at,
        probe: doubt.probe,
    }
}
