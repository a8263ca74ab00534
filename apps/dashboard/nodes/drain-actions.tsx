import type { ReactNode } from 'react';
import type { NodeSummary } from '#contracts';
import { Action } from '../parts/action.js';

function Undrain({ node: { name: node, drain, maintenance } }: { node: NodeSummary }): ReactNode {
  return (
    <Action
      label={drain ? 'Undrain' : 'Call off maintenance'}
      question={drain ? `Undrain ${node}?` : `Call off the maintenance of ${node}?`}
      command="node.undrain"
      inputOf={() => ({ node })}
    >
      <p>
        {maintenance
          ? 'Its maintenance is called off, and the node takes any work again.'
          : 'The node takes work again.'}
      </p>
    </Action>
  );
}

function Drain({ node }: { node: string }): ReactNode {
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

export function DrainActions({ node }: { node: NodeSummary }): ReactNode {
  const { name, state, drain, maintenance } = node;
  if (state === 'RETIRED') return null;
  return (
    <>
      {(drain ?? maintenance) && <Undrain node={node} />}
      {!drain && <Drain node={name} />}
    </>
  );
}
