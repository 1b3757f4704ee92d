//! What is said to a route or an Ingress that does not have a host all to itself.

use super::hosts::shared_hosts;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::object::ObjectRef;
use crate::compile::state::Compiler;
use crate::compile::state::gateways::HostId;
use crate::gateway::attachment::Attachment;
use crate::gateway::hosts::{self, host_name};
use crate::gateway::routes::ReadRoute;
use crate::gateway::standing::Fault;
use crate::model::gateway::listener::Handling;
use crate::model::gateway::sides::{do_routes_lead, loses_guard};
use crate::model::hosts::host::WideSettings;
use crate::settings::policy::in_own_words;

impl Compiler {
    /// Warns an Ingress whose host has passed to routes.
    pub(in crate::compile) fn lead_of_routes(&self, name: &str) -> Option<Diagnostic> {
        let [_, id] = shared_hosts(name);
        let (of_routes, of_ingresses) = (self.host_of_routes(&id)?, self.host_of_ingresses(&id.1)?);
        if !do_routes_lead(of_ingresses, of_routes) {
            return None;
        }
        if loses_guard(of_ingresses, of_routes) {
            let cause = format!(
                "routes have guards for all of host {name:?} that differ from those of its Ingresses, \
                 so the paths that no route has get 503"
            );
            let fix = "give it their server-snippet and auth-tls settings, or move its paths to a route";
            return Some(Diagnostic::new(
                Severity::Closes,
                Code::GuardNotEnforceable,
                "spec.rules",
                cause,
                fix,
            ));
        }
        let cause = format!(
            "routes have a setting for all of host {name:?} that its Ingresses lack, \
             so they serve the paths that both have"
        );
        let fix = "delete this Ingress, or restore the one that had the setting";
        Some(Diagnostic::warning(Code::AffectedByNeighbour, "spec.rules", cause, fix))
    }

    /// What there is to say to a route that gets a hostname, but not all to itself.
    pub(super) fn shared_host(&self, owner: &ObjectRef, attachment: &Attachment) -> Option<Fault> {
        let (id, name) = (
            (attachment.place.clone(), attachment.hostname.clone()),
            host_name(&attachment.hostname),
        );
        let of_routes = self.host_of_routes(&id).filter(|_| id.0.is_shared())?;
        let say = |code, cause: String, fix| Some(Fault::new("HostnameConflict", code, "spec.hostnames", cause, fix));
        if of_routes.wide != WideSettings::default()
            && let Some((key, older)) = self.older_wish(owner, &id)
        {
            let cause = format!("on host {name:?} the {} of the older {older} counts", in_own_words(key));
            return say(Code::LostToOlder, cause, "make their policies agree");
        }
        let of_ingresses = self
            .host_of_ingresses(&id.1)
            .filter(|host| !do_routes_lead(host, of_routes))?;
        if loses_guard(of_routes, of_ingresses) {
            let cause = format!(
                "an Ingress has host {name:?} without this route's guard for the whole host, or with one that this route cannot inherit, so its requests get 503"
            );
            return say(Code::GuardNotEnforceable, cause, "delete the host's Ingresses");
        }
        let cause =
            format!("an Ingress has host {name:?} too, and keeps each request for which its path is at least as long");
        say(
            Code::AffectedByNeighbour,
            cause,
            "delete the Ingress to hand its paths over",
        )
    }

    /// A setting for the whole host that an older route has otherwise, and that route.
    fn older_wish<'a>(&'a self, owner: &ObjectRef, id: &HostId) -> Option<(&'static str, &'a ObjectRef)> {
        let mut members = self.members_of(id);
        members.retain(|each| {
            self.draft
                .table
                .owners
                .admits(host_name(&id.1), &each.owner.key.namespace)
        });
        hosts::sort(&mut members);
        let own = members.iter().find(|each| each.owner == owner)?.served;
        let mut older = members.iter().take_while(|each| each.owner != owner);
        older.find_map(|other| {
            let mut theirs = other.served.host_wide();
            let key = theirs.find_map(|theirs| own.host_wide().find_map(|own| own.disagreement(theirs)))?;
            Some((key, other.owner))
        })
    }

    /// Why a route does not get the traffic for a hostname that it is attached for, if another does.
    pub(super) fn lost_host(&self, owner: &ObjectRef, route: &ReadRoute, attachment: &Attachment) -> Option<Fault> {
        const FIELD: &str = "spec.hostnames";
        let (id, name) = (
            (attachment.place.clone(), attachment.hostname.clone()),
            host_name(&attachment.hostname),
        );
        let lost = |cause: String, fix| Some(Fault::new("HostnameConflict", Code::LostToOlder, FIELD, cause, fix));
        if id.0.is_shared() && !self.draft.table.owners.admits(name, &owner.key.namespace) {
            let diagnostic = self.exclusion(Severity::Closes, FIELD.into(), name, owner);
            return Some(Fault::of("HostnameNotOwned", diagnostic));
        }
        if id.0.is_shared()
            && attachment.listener.model.handling != Handling::Http
            && self.host_of_ingresses(&id.1).is_some()
        {
            return lost(
                format!("an Ingress has host {name:?} on the shared address"),
                "this route takes over once no Ingress has it",
            );
        }
        // The listener's own status says why it serves nothing.
        if !attachment.listener.has_its_place {
            return None;
        }
        let mut alike = route
            .attachments()
            .filter(|(_, each)| each.hostname == id.1 && each.place == id.0);
        match self.served_host(&id) {
            Some(host) if alike.any(|(_, each)| each.listener.model.is(&host.listener)) => {
                let winner = host.relay.as_ref()?.owner().filter(|winner| *winner != owner)?;
                lost(format!("{winner} takes all streams for it"), "remove one of them")
            }
            Some(host) if host.listener.gateway != attachment.listener.model.gateway => lost(
                format!(
                    "Gateway {} has host {name:?} on the shared address",
                    host.listener.gateway
                ),
                "attach the route to that",
            ),
            _ => lost(
                format!("a more specific listener has host {name:?}"),
                "attach the route to that",
            ),
        }
    }
}
