import { useState, type ReactNode } from 'react';
import type { LoadSample } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { useNowMs } from '../live/time.js';
import { useMap } from '../nodes/use-map.js';
import { Chart } from '../parts/chart.js';
import { Figure } from '../parts/layout.js';
import { usePeriod } from '../parts/period.js';
import { spanAt } from '../parts/plot.js';
import { Loaded } from '../parts/states.js';
import { useAt } from '../shell/route.js';
import { GAUGES } from './gauges.js';

function Charts({ samples, untilMs }: { samples: LoadSample[]; untilMs?: number }): ReactNode {
  const pointer = useState<number>();
  const spans = samples.map((sample, at) => ({
    fromMs: sample.atMs,
    untilMs: sample.untilMs ?? samples[at + 1]?.atMs ?? sample.atMs,
  }));
  const shown = samples[spanAt(spans, pointer[0] ?? untilMs ?? spans.at(-1)?.untilMs ?? 0)];
  return (
    <div className="figures">
      {GAUGES.map(({ title, valueOf, totalOf, format, captionOf }) => (
        <Figure
          key={title}
          title={title}
          value={shown ? format(valueOf(shown)) : '–'}
          of={shown ? captionOf(shown) : 'not recorded'}
        >
          <Chart
            tone={totalOf ? 'busy' : 'warn'}
            amounts={samples.map(valueOf)}
            ceiling={totalOf && samples.map(totalOf)}
            {...{ title, spans, untilMs, pointer, format }}
          />
        </Figure>
      ))}
    </div>
  );
}

function PresentCharts(): ReactNode {
  const answer = useAnswer('cluster.load', { periodMs: usePeriod().periodMs });
  return <Loaded answer={answer}>{({ samples }) => <Charts samples={samples} />}</Loaded>;
}

/** Samples are means, so the totals at the very position come from the map. */
function PastCharts(): ReactNode {
  const untilMs = useNowMs();
  const load = useMap().data?.load;
  const answer = useAnswer('cluster.load', { periodMs: usePeriod().periodMs, untilMs });
  return (
    <Loaded answer={answer}>
      {({ samples }) => (
        <Charts
          samples={[
            ...samples.filter(({ atMs }) => atMs < untilMs),
            ...(load ? [{ ...load, atMs: untilMs }] : []),
          ]}
          untilMs={untilMs}
        />
      )}
    </Loaded>
  );
}

/** Over the chosen period, up to the moment that the page shows. */
export function LoadCharts(): ReactNode {
  return useAt() === undefined ? <PresentCharts /> : <PastCharts />;
}
