# Installing. The Makefile includes this.

# The manual page is made by running the command. When cross-compiling, name a native build here.
MANUAL_FROM ?= $(CLI)
MANDIR      ?= $(PREFIX)/share/man
MANUAL       = $(DESTDIR)$(MANDIR)/man1/nnparity.1

install: all
	install -d '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(LIBDIR)/pkgconfig' \
	    '$(DESTDIR)$(INCLUDEDIR)/nnparity' '$(DESTDIR)$(MANDIR)/man1'
	install -m 755 $(CLI) '$(DESTDIR)$(BINDIR)'
	install -m 644 $(LIBRARIES) '$(DESTDIR)$(LIBDIR)'
	cp -Pf $(BUILD)/lib/libnnparity*.so.$(ABI) $(BUILD)/lib/libnnparity*.so '$(DESTDIR)$(LIBDIR)'
	install -m 644 include/nnparity/*.h '$(DESTDIR)$(INCLUDEDIR)/nnparity'
	umask 022; for name in $(notdir $(basename $(wildcard pkgconfig/*.in))); do \
	    sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	        -e 's|@VERSION@|$(VERSION)|' pkgconfig/$$name.in > '$(DESTDIR)$(LIBDIR)/pkgconfig/'$$name || exit; \
	done
	umask 022; page=$$(scripts/manual.sh '$(MANUAL_FROM)') && printf '%s\n' "$$page" > '$(MANUAL)'

uninstall:
	rm -f '$(DESTDIR)$(BINDIR)/nnparity' '$(MANUAL)' \
	    '$(DESTDIR)$(LIBDIR)'/libnnparity* '$(DESTDIR)$(LIBDIR)/pkgconfig'/nnparity*.pc
	rm -rf '$(DESTDIR)$(INCLUDEDIR)/nnparity'
