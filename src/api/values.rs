//! The values that policies are made of. Each is checked as it is read, and its schema lets the API server
//! refuse most bad ones first.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use anyhow::anyhow;
use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

macro_rules! schema {
    ($value:ident, $schema:tt) => {
        impl JsonSchema for $value {
            fn schema_name() -> Cow<'static, str> {
                stringify!($value).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// A count of machines, or a percentage of a pool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum Amount {
    Count(u32),
    Percent(u16),
}

schema!(Amount, {"x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^[0-9]{1,4}%$"});

impl Amount {
    /// In hundredths of a machine, so that the caller decides how to round.
    pub fn hundredths(self, replicas: usize) -> usize {
        match self {
            Self::Count(count) => count as usize * 100,
            Self::Percent(percent) => usize::from(percent) * replicas,
        }
    }

    pub fn rounded_up(self, replicas: usize) -> usize {
        self.hundredths(replicas).div_ceil(100)
    }
}

impl TryFrom<IntOrString> for Amount {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        match value {
            IntOrString::Int(count) => {
                count.try_into().map(Self::Count).map_err(|_| format!("{count} is negative"))
            }
            // Gardener reads "10" as a percentage, and people mean a count.
            IntOrString::String(text) => {
                let percent =
                    text.strip_suffix('%').and_then(|number| number.parse().ok()).map(Self::Percent);
                percent.ok_or_else(|| {
                    format!("{text:?} is not a count without quotes (2) or a whole percentage (25%)")
                })
            }
        }
    }
}

impl From<Amount> for IntOrString {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => Self::Int(count as i32),
            Amount::Percent(percent) => Self::String(format!("{percent}%")),
        }
    }
}

/// A duration as Go writes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub SignedDuration);

schema!(Span, {"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"});

impl TryFrom<String> for Span {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        let span = super::duration(&text).map_err(|hint| anyhow!("{text:?} is invalid; {hint}"))?;
        Ok(Self(span.try_into()?))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        span.0.unsigned_abs()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:#}", self.0).replace(' ', ""))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

/// Five cron fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Schedule(pub Cron);

schema!(Schedule, {"type": "string", "pattern": r"^\s*([0-9A-Za-z*?,/#-]+\s+){4}[0-9A-Za-z*?,/#-]+\s*$"});

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        let cron =
            parser.parse(&text).map_err(|error| format!("{text:?} is not five cron fields ({error})"))?;
        let epoch = Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC);
        cron.find_next_occurrence(&epoch, true)
            .map(|_| Self(cron))
            .map_err(|_| format!("{text:?} never comes"))
    }
}

impl From<Schedule> for String {
    fn from(schedule: Schedule) -> Self {
        schedule.0.as_str().into()
    }
}

/// An IANA time zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(pub TimeZone);

schema!(Zone, {"type": "string", "pattern": "^(UTC|[A-Z][A-Za-z]+(/[A-Za-z0-9_+-]+)+)$"});

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        TimeZone::get(&name)
            .map(Self)
            .map_err(|_| format!("{name:?} is not a time zone such as Europe/Berlin"))
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.0.iana_name().unwrap_or("UTC").into()
    }
}
