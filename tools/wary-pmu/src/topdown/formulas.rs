//! A CPU's file of events and formulas.

use std::collections::{BTreeMap, BTreeSet};

use fasteval::{Evaler, ExpressionI, Parser, Slab};
use procfs::{CpuInfo, Current};
use serde::{Deserialize, Serialize};

use crate::meter::Event;

pub const BUILT_IN: [&str; 5] = [
    include_str!("../../formulas/skylake.toml"),
    include_str!("../../formulas/icelake.toml"),
    include_str!("../../formulas/goldencove.toml"),
    include_str!("../../formulas/zen4.toml"),
    include_str!("../../formulas/zen5.toml"),
];
/// Every file has these nodes at its top.
pub const TOP: [&str; 4] = [
    "retiring",
    "bad_speculation",
    "frontend_bound",
    "backend_bound",
];
const FORMAT: u32 = 1;
const MOST_ENTRIES: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Toml(#[from] toml::de::Error),
    #[error("expected `format = {FORMAT}`")]
    Format,
    #[error("there are more than {MOST_ENTRIES} events, terms or nodes")]
    TooMany,
    #[error("{name}: {problem}")]
    Entry { name: String, problem: String },
    #[error(
        "there are no top-down formulas for this CPU ({0}): --formulas takes a file of your own"
    )]
    UnknownCpu(String),
}

fn wrong(name: &str, problem: impl Into<String>) -> Error {
    let (name, problem) = (name.into(), problem.into());
    Error::Entry { name, problem }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    format: u32,
    name: String,
    #[serde(default)]
    cpus: Vec<Cpus>,
    events: BTreeMap<String, Code>,
    #[serde(default)]
    terms: BTreeMap<String, String>,
    /// In place of those terms, where cores have two threads.
    #[serde(default)]
    smt: BTreeMap<String, String>,
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cpus {
    vendor: String,
    family: u32,
    /// Each is a first and a last.
    models: Vec<[u32; 2]>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Code {
    event: u16,
    #[serde(default)]
    umask: u8,
    #[serde(default)]
    cmask: u8,
    #[serde(default)]
    edge: bool,
}

impl Code {
    /// AMD keeps an event's third digit at bit 32.
    fn select(self) -> u64 {
        let [low, high] = self.event.to_le_bytes();
        u64::from_le_bytes([
            low,
            self.umask,
            u8::from(self.edge) << 2,
            self.cmask,
            high,
            0,
            0,
            0,
        ])
    }
}

/// What a node is a share of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Whole {
    #[default]
    Slots,
    Cycles,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Node {
    pub name: String,
    pub under: Option<String>,
    formula: String,
    #[serde(default)]
    pub of: Whole,
    /// From this share on, its branch is worth opening.
    #[serde(default)]
    pub matters: f64,
}

struct Expression {
    slab: Slab,
    root: ExpressionI,
}

impl Expression {
    fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let mut slab = Slab::new();
        let root = Parser::new().parse(text, &mut slab.ps);
        let root =
            root.map_err(|error| wrong(name, format!("cannot read its formula: {error}")))?;
        Ok(Self { slab, root })
    }

    fn names(&self) -> BTreeSet<String> {
        self.root.from(&self.slab.ps).var_names(&self.slab)
    }

    fn value(&self, of: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
        let mut lookup = |name: &str, _: Vec<f64>| of(name);
        self.root
            .from(&self.slab.ps)
            .eval(&self.slab, &mut lookup)
            .ok()
    }
}

pub struct Formulas {
    file: File,
    /// Of the terms and the nodes.
    expressions: BTreeMap<String, Expression>,
}

impl Formulas {
    pub fn parse(text: &str, smt: bool) -> Result<Self, Error> {
        let mut file: File = toml::from_str(text)?;
        let sizes = [
            file.events.len(),
            file.terms.len(),
            file.smt.len(),
            file.nodes.len(),
        ];
        if file.format != FORMAT {
            return Err(Error::Format);
        } else if sizes.iter().any(|&size| size > MOST_ENTRIES) {
            return Err(Error::TooMany);
        } else if smt {
            file.terms.append(&mut file.smt);
        }
        let terms = file.terms.iter().map(|(name, text)| (name, text, false));
        let nodes = file.nodes.iter().map(|it| (&it.name, &it.formula, true));
        let mut expressions = BTreeMap::new();
        for (name, text, is_node) in terms.chain(nodes) {
            let expression = Expression::parse(name, text)?;
            let is_known = |it: &String| {
                file.events.contains_key(it) || is_node && expressions.contains_key(it)
            };
            if let Some(unknown) = expression.names().iter().find(|it| !is_known(it)) {
                let allowed = if is_node {
                    "event, term or earlier node"
                } else {
                    "event"
                };
                return Err(wrong(name, format!("{unknown} is no {allowed}")));
            } else if file.events.contains_key(name)
                || expressions.insert(name.clone(), expression).is_some()
            {
                return Err(wrong(name, "two things have this name"));
            }
        }
        let formulas = Self { file, expressions };
        formulas.check_tree().map(|()| formulas)
    }

    fn check_tree(&self) -> Result<(), Error> {
        let nodes = self.nodes();
        for (index, node) in nodes.iter().enumerate() {
            if node
                .under
                .as_ref()
                .is_some_and(|parent| !nodes[..index].iter().any(|it| it.name == *parent))
            {
                return Err(wrong(&node.name, "it is not under an earlier node"));
            }
        }
        let is_on_top = |name: &&&str| {
            nodes
                .iter()
                .any(|it| it.name == **name && it.under.is_none())
        };
        let missing = TOP.iter().find(|name| !is_on_top(name));
        missing.map_or(Ok(()), |name| {
            Err(wrong(name, "this node must be at the top"))
        })
    }

    /// Whether this machine's cores run more than one thread.
    #[must_use]
    pub fn smt_is_on() -> bool {
        std::fs::read("/sys/devices/system/cpu/smt/active").is_ok_and(|text| text == b"1\n")
    }

    pub fn of_this_cpu() -> Result<Self, Error> {
        let info = CpuInfo::current().ok();
        let field = |name: &str| info.as_ref()?.get_field(0, name);
        let number = |name: &str| field(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        let vendor = field("vendor_id").unwrap_or("unknown");
        Self::of_cpu(
            vendor,
            number("cpu family"),
            number("model"),
            Self::smt_is_on(),
        )
    }

    /// By the fields of /proc/cpuinfo.
    pub fn of_cpu(vendor: &str, family: u32, model: u32, smt: bool) -> Result<Self, Error> {
        let has = |cpus: &Cpus| {
            (cpus.vendor.as_str(), cpus.family) == (vendor, family)
                && (cpus.models.iter()).any(|&[first, last]| (first..=last).contains(&model))
        };
        for text in BUILT_IN {
            let formulas = Self::parse(text, smt)?;
            if formulas.file.cpus.iter().any(has) {
                return Ok(formulas);
            }
        }
        Err(Error::UnknownCpu(format!(
            "{vendor}, family {family}, model {model}"
        )))
    }

    #[must_use]
    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn events(&self) -> impl Iterator<Item = (&str, Event)> {
        let events = self.file.events.iter();
        events.map(|(name, code)| (name.as_str(), Event::Raw(code.select())))
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.file.nodes
    }

    /// Those that the node's formula names, itself or through terms.
    #[must_use]
    pub fn events_of(&self, node: &str) -> BTreeSet<String> {
        let names = |name: &str| {
            self.expressions
                .get(name)
                .map(Expression::names)
                .unwrap_or_default()
        };
        let expanded =
            names(node)
                .into_iter()
                .flat_map(|name| match self.file.terms.contains_key(&name) {
                    true => names(&name),
                    false => [name].into(),
                });
        expanded
            .filter(|name| self.file.events.contains_key(name))
            .collect()
    }

    /// `known` gives the events' counts, and the shares of other nodes.
    pub fn share(&self, node: &str, known: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
        let lookup = |name: &str| match self.file.terms.contains_key(name) {
            true => self.expressions[name].value(known),
            false => known(name),
        };
        let share = self.expressions.get(node)?.value(&lookup);
        share
            .filter(|it| it.is_finite())
            .map(|it| it.clamp(0.0, 1.0))
    }
}
