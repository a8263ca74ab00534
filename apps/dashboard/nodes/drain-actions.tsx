import type { ReactNode } from 'react';
import type { NodeSummary } from '#contracts';
import { Action } from '../parts/action.js';

function Undrain({
  node: { name: node, drain, maintenance, quarantines },
}: {
  node: NodeSummary;
}): ReactNode {
  const [label, question] = drain
    ? ['Undrain', `Undrain ${node}?`]
    : maintenance
      ? ['Call off maintenance', `Call off the maintenance of ${node}?`]
      : ['Lift quarantine', `Lift the quarantine of ${node}?`];
  return (
    <Action label={label} question={question} command="node.undrain" inputOf={() => ({ node })}>
      <p>
        The node takes any work again.{maintenance && ' Its maintenance is called off.'}
        {quarantines && ' Its quarantine is lifted.'}
      </p>
    </Action>
  );
}

function Drain({ node: { name: node, drain } }: { node: NodeSummary }): ReactNode {
  return (
    <Action
      label={drain ? 'Set deadline' : 'Drain'}
      question={drain ? `Set a new deadline for the drain of ${node}?` : `Drain ${node}?`}
      command="node.drain"
      inputOf={(form) => ({ node, deadline: String(form.get('deadline')).trim() || undefined })}
    >
      <p>
        Nothing more is placed on the node. What still runs at the deadline is stopped and queued again.
        {!drain && ' Without a deadline, work takes as long as it needs.'}
        {drain?.reason === 'preemption' &&
          ' The machine is being taken away, so its deadline can only come sooner.'}
      </p>
      <label className="field">
        Deadline
        <input
          name="deadline"
          placeholder={`${drain ? 'From now' : 'Optional'}, such as 90s or 1h30m`}
          required={!!drain}
          autoComplete="off"
        />
      </label>
    </Action>
  );
}

export function DrainActions({ node }: { node: NodeSummary }): ReactNode {
  const { state, drain, maintenance, quarantines } = node;
  if (state === 'RETIRED') return null;
  return (
    <>
      {(drain ?? maintenance ?? quarantines) && <Undrain node={node} />}
      <Drain node={node} />
    </>
  );
}
