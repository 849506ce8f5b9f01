sources += files('member.c', 'node.c', 'request.c')
