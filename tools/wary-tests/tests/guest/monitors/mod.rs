//! Both monitors give verdicts, share the counters or own them, and say when they are blind.

mod blind;
mod calm;
mod claim;
mod loans;
mod platforms;
mod sharing;
mod verdicts;

/// As another user's, a probe leaves no score to the next.
const HELPERS: &str = r#"cd /sys/kernel/wary
    watch() {
        windows=$(cat stats/windows)
        su user -c "exec wary-load $*" >/tmp/load &
        while [ $(($(cat stats/windows) - windows)) -lt 60 ] &&
              [ $(cat /proc/$!/wary_level) = trusted ] && [ $((turns += 1)) -lt 300 ]; do
            sleep 0.01
        done
        sed -n 's/^Wary:.\([a-z]* [a-z=]*\).*/\1/p' /proc/$!/status
        kill $!; wait; turns=0
    } 2>/dev/null"#;
