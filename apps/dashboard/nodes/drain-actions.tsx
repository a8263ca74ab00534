import type { ReactNode } from 'react';
import type { NodeSummary } from '#contracts';
import { Action } from '../parts/action.js';

export function DrainActions({ node: { name: node, state, drain } }: { node: NodeSummary }): ReactNode {
  if (state === 'RETIRED') return null;
  if (drain)
    return (
      <Action label="Undrain" question={`Undrain ${node}?`} command="node.undrain" inputOf={() => ({ node })}>
        <p>The node takes work again.</p>
      </Action>
    );
  return (
    <Action
      label="Drain"
      question={`Drain ${node}?`}
      command="node.drain"
      inputOf={(form) => ({ node, deadline: String(form.get('deadline')).trim() || undefined })}
    >
      <p>
        Nothing more is placed on the node. What still runs at the deadline is stopped and queued again;
        without a deadline, work takes as long as it needs.
      </p>
      <label className="field">
        Deadline
        <input name="deadline" placeholder="Optional, such as 90s or 1h30m" autoComplete="off" />
      </label>
    </Action>
  );
}
