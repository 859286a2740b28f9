//! One query, line by line.

use itertools::Itertools;

use super::{
    interests::Interests,
    outcome::{Outcome, Query},
    server::Resolver,
    visit::Touched,
};
use crate::{budget::Meter, plan::Location};

/// A line that had a hand in a query.
#[derive(Clone, Debug, PartialEq)]
pub struct Touch {
    pub location: Location,
    /// With credentials masked.
    pub text: String,
    pub did: String,
}

/// The way of a query from some clients.
#[derive(Clone, Debug)]
pub struct Route {
    /// Which clients, as a condition. `None` for all.
    pub clients: Option<String>,
    pub touches: Vec<Touch>,
    pub outcomes: Vec<Outcome>,
    /// Why the last outcome is no answer, if it is none.
    pub reason: Option<String>,
}

impl Resolver {
    /// Where no client is given and that matters, there is a route for each kind of client.
    pub fn trace(&self, query: &Query) -> Vec<Route> {
        // Without a pod, nothing says that clients come to another port.
        let query = &Query { port: query.port.or(self.pod.is_none().then_some(53)), ..query.clone() };
        let mut interests = Interests::default();
        if query.client.is_none() {
            self.blocks.iter().for_each(|block| block.add_interests(&mut interests));
        }
        let mut routes: Vec<(Vec<_>, Route)> = Vec::new();
        for client in interests.clients(query.client.as_slice()) {
            let route = self.route(&Query { client: Some(client.address), ..query.clone() });
            let is_alike = |other: &Route| {
                other.outcomes.len() == route.outcomes.len()
                    && other.outcomes.iter().zip(&route.outcomes).all(|(one, other)| one.is_like(other))
            };
            match routes.iter_mut().find(|(_, other)| is_alike(other)) {
                Some((networks, _)) => networks.push(client.network),
                None => routes.push((vec![client.network], route)),
            }
        }
        if let [(_, only)] = &routes[..] {
            return vec![only.clone()];
        }
        // The narrower networks come first, since each condition holds only where no earlier one does.
        routes.sort_by_key(|(all, _)| all.iter().map(|it| it.map(|network| network.prefix_len())).min());
        let conditional = routes.into_iter().rev().map(|(networks, route)| {
            let clients = match networks.into_iter().collect::<Option<Vec<_>>>() {
                Some(networks) => format!("the client is in {}", networks.iter().join(" or ")),
                None => "the client is any other".to_owned(),
            };
            Route { clients: Some(clients), ..route }
        });
        conditional.collect()
    }

    fn route(&self, query: &Query) -> Route {
        let mut run = self.run(query, Meter::UNLIMITED);
        (run.trail, run.follows_searches) = (Some(Vec::new()), true);
        let outcomes = run.resolve(&query.name, &query.record_type, 0);
        let touch = |Touched { at, did }| {
            let (location, excerpt) = self.sources.locate(at);
            Touch { location, text: excerpt.text.trim().trim_end_matches('{').trim_end().to_owned(), did }
        };
        let failure = outcomes.last().filter(|last| !last.is_answer() && last.unknown.is_none());
        let reason = failure.map(|last| self.reason(last, true));
        Route { clients: None, touches: run.trail.into_iter().flatten().map(touch).collect(), outcomes, reason }
    }
}

impl Route {
    /// Its outcomes, each with the clients among its conditions.
    pub fn conditional_outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.outcomes.iter().cloned().map(|outcome| match &self.clients {
            Some(clients) => outcome.only_when(clients, false),
            None => outcome,
        })
    }
}
