//! No patch rewrites an earlier one.
//!
//! A patch may add to a line that an earlier one wrote, as when a list or a condition gains a
//! member. Every word and operator of that line has to stay, in order. A mend that only adds
//! looks like any other addition, so that is left to review.

use std::collections::HashSet;

use anyhow::Result;
use regex_lite::Regex;

/// Each of these patches takes one mitigation off the paths that the PTI patch gave to trusted
/// processes. They stay apart because each needs its own argument for safety.
const SKIPPED_MITIGATIONS: [(&str, &str); 6] = [
    ("Skip-VERW", "CLEAR_CPU_BUFFERS"),
    ("Skip-VERW", "jmp\t.Lswapgs_and_iret"),
    ("Skip-VERW", "CLEAR_CPU_BUFFERS"),
    (
        "Skip-clearing-the-branch-history",
        r"__stringify(WARY_TEST(WARY_CPU_TRUSTED); jz .Lfull_\@), \",
    ),
    ("Skip-IBRS", "IBRS_ENTER"),
    ("Skip-untraining", "UNTRAIN_RET"),
];

/// What joins a list or ends a line, and so moves when either grows.
const JOINTS: [&str; 7] = [",", ".", ":", ";", "\\", "and", "or"];

/// What one patch does to one file.
pub struct Diff<'a> {
    pub file: &'a str,
    lines: Vec<&'a str>,
}

impl<'a> Diff<'a> {
    pub fn all(patch: &'a str) -> impl Iterator<Item = Self> {
        patch.split("\ndiff --git a/").skip(1).map(|text| Self {
            file: text.split(' ').next().unwrap_or_default(),
            lines: Vec::from_iter(text.lines().skip_while(|line| !line.starts_with("@@"))),
        })
    }

    /// The lines of its hunks that begin with `mark`, without it.
    pub fn marked(&self, mark: char) -> impl Iterator<Item = &'a str> {
        marked(&self.lines, mark)
    }
}

fn marked<'a>(lines: &[&'a str], mark: char) -> impl Iterator<Item = &'a str> {
    lines.iter().filter_map(move |line| line.strip_prefix(mark))
}

fn only_grew(old: &[&str], new: &[&str]) -> bool {
    let token = Regex::new(r"\w+|\S").unwrap();
    let tokens = |lines: &[&str]| {
        let found = lines.iter().flat_map(|line| token.find_iter(line));
        let found = found.map(|it| it.as_str().to_owned());
        Vec::from_iter(found.filter(|it| !JOINTS.contains(&it.as_str())))
    };
    let mut new = tokens(new).into_iter();
    tokens(old).iter().all(|old| new.any(|new| new == *old))
}

/// The lines of earlier patches that are removed or changed, with the index of the patch that does.
fn rewritten(patches: &[String]) -> Vec<(usize, &str)> {
    let is_change = |line: &str| line.starts_with(['-', '+']);
    let (mut written, mut found) = (HashSet::new(), Vec::new());
    for (index, patch) in patches.iter().enumerate() {
        for Diff { file, lines } in Diff::all(patch) {
            for change in lines.chunk_by(|one, next| is_change(one) == is_change(next)) {
                let ours = marked(change, '-').filter(|line| written.contains(&(file, *line)));
                let ours = Vec::from_iter(ours);
                if !ours.is_empty() && !only_grew(&ours, &Vec::from_iter(marked(change, '+'))) {
                    found.extend(ours.iter().map(|line| (index, line.trim())));
                }
            }
            written.extend(marked(&lines, '+').map(|line| (file, line)));
        }
    }
    found
}

#[test]
fn no_patch_rewrites_an_earlier_one() -> Result<()> {
    let series = crate::series(wary_tests::lab())?;
    let patches = crate::texts(&series)?;
    let mut allowed = SKIPPED_MITIGATIONS.iter();
    for (index, line) in rewritten(&patches) {
        let name = &series.names()[index];
        let next = allowed.next();
        assert!(
            next.is_some_and(|(patch, known)| name.contains(patch) && line == *known),
            "{name} rewrites `{line}`: fold that into the patch that added the line"
        );
    }
    assert_eq!(allowed.next(), None, "this exception is no longer needed");
    Ok(())
}

#[test]
fn a_line_may_grow_but_not_change_or_go() {
    let patch = |lines: &str| format!("Subject\ndiff --git a/f.c b/f.c\n--- a/f.c\n@@\n{lines}\n");
    for (later, count) in [
        ("-if (a < 1)\n+if (a < 1 ||\n+    b)", 0),
        ("-upstream();\n+ours();", 0),
        ("-if (a < 1)\n+if (a < 2)", 1),
        ("-if (a < 1)\n+if (a > 1)", 1),
        ("-if (a < 1)\n+if (1 < a)", 1),
        ("-if (a < 1)", 1),
        ("-if (a < 1)\n upstream();\n+if (a < 1)", 1),
    ] {
        let patches = [patch("+if (a < 1)"), patch(later)];
        assert_eq!(rewritten(&patches).len(), count, "{later}");
    }
}
