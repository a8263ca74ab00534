import type { ReactNode } from 'react';
import type { WorkReference } from '#contracts';
import { Link } from '../parts/labels.js';

/** A job or group, if the visitor may see it. */
export function Work({ job, name, group }: WorkReference): ReactNode {
  if (job !== undefined)
    return (
      <Link to="job" name={job}>
        {name}
      </Link>
    );
  if (group !== undefined)
    return (
      <Link to="group" name={group}>
        Group {group}
      </Link>
    );
  return <span className="muted">Work of another project</span>;
}
