import type { ReactNode } from 'react';
import { takesAt } from '#contracts';
import icon from '../icon.svg';
import { useConnection } from '../live/connection.js';
import { useStore } from '../live/store.js';
import { notice } from './notice.js';
import { hrefOf, hrefWith, route, useAt } from './route.js';
import { sectionAt, SECTIONS } from './sections.js';
import { signOut } from './session.js';
import { chooseTheme, theme } from './theme.js';

const BEATS = { connecting: 'Connecting', live: 'Live', reconnecting: 'Reconnecting' };

export function Header(): ReactNode {
  const connection = useConnection();
  const { state, position } = useStore(connection.pulse);
  const other = useStore(theme) === 'dark' ? 'light' : 'dark';
  const open = sectionAt(useStore(route).section);
  const at = useAt();
  const told = useStore(notice);
  return (
    <header className="top">
      <div className="bar">
        <button className="skip" onClick={() => document.querySelector('main')?.focus()}>
          Skip to content
        </button>
        <span className="brand">
          <img src={icon} alt="" /> Berth
        </span>
        <nav aria-label="Sections">
          {SECTIONS.filter(({ needs }) => connection.may(needs)).map((section) => (
            <a
              key={section.path}
              href={hrefOf(section.path, { at })}
              aria-current={section === open && 'page'}
            >
              {section.title}
            </a>
          ))}
        </nav>
        <span
          className={`beat ${state !== 'live' ? 'warn' : at === undefined ? 'good' : 'held'}`}
          role="status"
        >
          {at !== undefined && state === 'live' ? 'Past' : BEATS[state]}
        </span>
        {at === undefined && open && takesAt(open.needs) && position > 0 && (
          <a className="wide" href={hrefWith({ at: position })}>
            Show the past
          </a>
        )}
        <span className="muted wide who">
          {connection.caller.actor} · {connection.caller.role}
        </span>
        <button className="quiet" onClick={() => chooseTheme(other)}>
          {other === 'dark' ? 'Dark' : 'Light'} theme
        </button>
        <button className="quiet" onClick={() => signOut()}>
          Sign out
        </button>
      </div>
      {state === 'reconnecting' && (
        <p className="notice warn banner" role="alert">
          The cluster does not answer. This page shows what it last knew, and keeps trying.
        </p>
      )}
      {told && (
        <p className="notice warn banner" role="alert">
          {told}{' '}
          <button className="quiet" onClick={() => notice.set(undefined)}>
            Dismiss
          </button>
        </p>
      )}
    </header>
  );
}
