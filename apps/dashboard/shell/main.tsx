import { Component, useEffect, useRef, type ReactNode } from 'react';
import { takesAt } from '#contracts';
import { useConnection } from '../live/connection.js';
import { useStore } from '../live/store.js';
import { PastPage } from '../past/past-page.js';
import { Empty, Failed } from '../parts/states.js';
import { hrefOf, hrefWith, route, useAt, visits } from './route.js';
import { sectionAt } from './sections.js';

/** Keeps a fault in one page from blanking the others. */
class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error): { error: Error } {
    return { error };
  }

  override render(): ReactNode {
    const { error } = this.state;
    return error ? <Failed error={error} retry={() => location.reload()} /> : this.props.children;
  }
}

function Page(): ReactNode {
  const connection = useConnection();
  const { section: path, name } = useStore(route);
  const at = useAt();
  const section = sectionAt(path);
  useEffect(
    () =>
      void (document.title = [name ?? section?.title, at && `at ${at}`, 'Berth'].filter(Boolean).join(' · ')),
  );
  if (!section) return <Empty title="There is no such page" />;
  if (!connection.may(section.needs)) return <Empty title="This page is for administrators" />;
  const page = name && section.Detail ? <section.Detail name={name} /> : <section.Page />;
  if (at === undefined) return page;
  return (
    <PastPage at={at} present={section.path === 'audit' ? hrefOf('cluster') : hrefWith({ at: '' })}>
      {takesAt(section.needs) ? page : <Empty title="This page shows only the present" />}
    </PastPage>
  );
}

export function Main(): ReactNode {
  const visit = useStore(visits);
  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    if (visit === 0) return;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [visit]);
  return (
    <main className="page" ref={main} tabIndex={-1}>
      <Boundary key={visit}>
        <Page />
      </Boundary>
    </main>
  );
}
