import type { ReactNode } from 'react';
import { formatBytes, own, type DeviceGrant, type NodeDetail } from '#contracts';
import { formatShare, formatUnits } from '../parts/format.js';
import { Link } from '../parts/labels.js';

interface MeterProps {
  label: string;
  used: number;
  total: number;
  format?: (amount: number) => string;
}

function Meter({ label, used, total, format = formatUnits }: MeterProps): ReactNode {
  return (
    <>
      <span className="muted">{label}</span>
      <span className="meter">
        <i style={{ width: `${total > 0 ? (100 * used) / total : 0}%` }} />
      </span>
      <span className="amount">
        {used > 0 ? format(used) : 0} <span className="muted">/ {format(total)}</span>
      </span>
    </>
  );
}

export function Meters({ node: { used, capacity } }: { node: NodeDetail }): ReactNode {
  return (
    <div className="meters">
      <Meter label="CPU" used={used.cpuMillis} total={capacity.cpuMillis} />
      <Meter label="Memory" used={used.memoryBytes} total={capacity.memoryBytes} format={formatBytes} />
      {Object.entries(capacity.custom ?? {}).map(([name, total]) => (
        <Meter key={name} label={name} used={own(used.custom, name) ?? 0} total={total} />
      ))}
    </div>
  );
}

/** A group is named only while no task inside it uses the GPU. */
function holdersOf({ holders, reservations }: NodeDetail, index: number): ReactNode[] {
  const holdsIt = ({ devices }: { devices?: DeviceGrant[] }): boolean =>
    devices?.some(({ gpuIndex }) => gpuIndex === index) ?? false;
  const attempts = holders.filter(holdsIt);
  const unused = reservations.filter(
    (bundle) => holdsIt(bundle) && !attempts.some(({ group }) => group === bundle.group),
  );
  return [
    ...[...new Map(attempts.map(({ job, jobName }) => [job, jobName]))].map(([job, name]) => (
      <Link key={job} to="job" name={job}>
        {name}
      </Link>
    )),
    ...unused.map(({ group, bundle }) => <Link key={`${group}/${bundle}`} to="group" name={group} />),
  ];
}

export function Gpus({ node }: { node: NodeDetail }): ReactNode {
  if (node.gpus.length === 0) return null;
  const models = [...new Set(node.gpus.map(({ model }) => model))].join(', ');
  return (
    <>
      <p className="muted models">
        {node.gpus.length} × {models} GPU
      </p>
      <ul className="gpus">
        {node.gpus.map(({ index, freeMillis }, order) => {
          const holders = holdersOf(node, index);
          const unnamed = freeMillis < 1000 ? 'not free' : node.state === 'ALIVE' ? 'free' : 'unused';
          return (
            <li key={order} aria-label={`GPU ${index}`}>
              <i style={{ width: `${100 - freeMillis / 10}%` }} />
              <span className="muted">#{index}</span>
              <span className="holders">
                {holders.length > 0 ? holders : <span className="muted">{unnamed}</span>}
              </span>
              {freeMillis % 1000 > 0 && <span className="muted">{formatShare(1000 - freeMillis)}</span>}
            </li>
          );
        })}
      </ul>
    </>
  );
}
