//! The systemd unit or the container that a cgroup's path stands for.

use serde::Serialize;

use crate::text::printable;

/// As container tools show an id.
const SHORT_ID: usize = 12;
const WHOLE_ID: usize = 64;

/// All is absent in the root cgroup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Place {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    /// The topmost, as in the journal. What lies below it may be named by its user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
}

impl Place {
    pub fn of(path: &[u8]) -> Self {
        let mut names = path.split(|&byte| byte == b'/');
        let container = names.clone().find_map(container_in);
        let top = names.find(|name| !name.is_empty() && !name.ends_with(b".slice"));
        Self {
            cgroup: (path != b"/").then(|| printable(path)),
            unit: top.and_then(|name| unit_in(str::from_utf8(name).ok()?).map(String::from)),
            container,
        }
    }

    /// The shortest name that an operator would know it by.
    pub fn name(&self) -> Option<&str> {
        let names = [&self.container, &self.unit, &self.cgroup];
        names.into_iter().find_map(Option::as_deref)
    }
}

pub fn is_unit_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || ":-_.@\\".contains(character)
}

/// systemd puts `_` before a name that a cgroup's own files could have.
pub fn unit_in(cgroup_name: &str) -> Option<&str> {
    let name = cgroup_name.strip_prefix('_').unwrap_or(cgroup_name);
    let (_, kind) = name.rsplit_once('.')?;
    let has_processes = ["service", "scope", "socket", "mount", "swap"].contains(&kind);
    (has_processes && name.chars().all(is_unit_character)).then_some(name)
}

/// Docker, Podman, containerd and CRI-O end a name in the id, or in that and `.scope`.
fn container_in(name: &[u8]) -> Option<String> {
    let name = str::from_utf8(name).ok()?;
    let id = name.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    let is_id = id.len() == WHOLE_ID && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Podman's and CRI-O's monitor runs beside its container.
    (is_id && !name.contains("-conmon-")).then(|| id[..SHORT_ID].into())
}

#[cfg(test)]
mod tests {
    use super::Place;

    #[test]
    fn a_path_is_named_after_its_container_or_else_its_unit() {
        let id = "0123456789abcdef".repeat(4);
        for (path, expected) in [
            ("/system.slice/redis.service", "redis.service"),
            ("/system.slice/_cpu.service/sub", "cpu.service"),
            (
                r"/a.slice/a-b.slice/db@15\x2dmain.service",
                r"db@15\x2dmain.service",
            ),
            (
                "/user.slice/user@7.service/app.slice/sshd.service",
                "user@7.service",
            ),
            ("/system.slice/docker-ID.scope", "0123456789ab"),
            ("/docker/ID", "0123456789ab"),
            ("/machine.slice/libpod-ID.scope/container", "0123456789ab"),
            (
                "/kubepods.slice/p.slice/cri-containerd-ID.scope",
                "0123456789ab",
            ),
            (
                "/machine.slice/libpod-conmon-ID.scope",
                "libpod-conmon-ID.scope",
            ),
            ("/jobs/sshd.service", "/jobs/sshd.service"),
            ("/\x1b[2J.service", r"/\u{1b}[2J.service"),
        ] {
            let place = Place::of(path.replace("ID", &id).as_bytes());
            assert_eq!(place.name(), Some(&*expected.replace("ID", &id)));
        }
        assert_eq!(Place::of(b"/"), Place::default());
    }
}
