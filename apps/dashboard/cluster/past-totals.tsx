import type { ReactNode } from 'react';
import { useMap } from '../nodes/use-map.js';
import { Figure } from '../parts/layout.js';
import { GAUGES } from './gauges.js';

/** Exact for the position, which a chart's samples are not. */
export function PastTotals(): ReactNode {
  const load = useMap().data?.load;
  return (
    load && (
      <div className="figures">
        {GAUGES.map(({ title, format, valueOf, captionOf }) => (
          <Figure key={title} title={title} value={format(valueOf(load))} of={captionOf(load)} />
        ))}
      </div>
    )
  );
}
